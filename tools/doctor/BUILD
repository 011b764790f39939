package(default_visibility = ["//tools/cli:__pkg__"])

cc_library(
    name = "finding",
    srcs = ["finding.cc"],
    hdrs = ["finding.h"],
    deps = [
        "//common",
        "//common:json",
    ],
)

cc_library(
    name = "flow_control",
    srcs = ["flow_control.cc"],
    hdrs = ["flow_control.h"],
    deps = ["//common"],
)

cc_library(
    name = "host",
    srcs = ["host.cc"],
    hdrs = ["host.h"],
    deps = [
        ":flow_control",
        "//common",
        "//common:read_file",
        "//common:text",
        "//pager:kernel_support",
    ],
)

cc_library(
    name = "system_checks",
    srcs = ["system_checks.cc"],
    hdrs = ["system_checks.h"],
    deps = [
        ":finding",
        ":host",
        "//common:memory_limit",
        "//common:size",
    ],
)

cc_library(
    name = "rdma_port",
    srcs = ["rdma_port.cc"],
    hdrs = ["rdma_port.h"],
    deps = [
        ":host",
        "//common:number",
        "//common:text",
    ],
)

cc_library(
    name = "rdma_checks",
    srcs = ["rdma_checks.cc"],
    hdrs = ["rdma_checks.h"],
    deps = [
        ":finding",
        ":host",
        ":rdma_port",
        "//common:number",
        "//common:page",
        "//common:text",
    ],
)

cc_library(
    name = "server_checks",
    srcs = ["server_checks.cc"],
    hdrs = ["server_checks.h"],
    deps = [
        ":finding",
        "//common",
        "//common:number",
        "//common:size",
        "//fabric",
    ],
)

cc_test(
    name = "checks_test",
    size = "small",
    srcs = ["checks_test.cc"],
    copts = ["-O0"],
    deps = [
        ":flow_control",
        ":rdma_checks",
        ":system_checks",
        "//common:fake_tree",
        "//common:page",
        "//tests:catch_main",
    ],
)
