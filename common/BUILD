package(default_visibility = ["//visibility:public"])

cc_library(
    name = "page",
    hdrs = ["page.h"],
)

cc_library(
    name = "common",
    srcs = [
        "log.cc",
        "mapping.cc",
        "result.cc",
    ],
    hdrs = [
        "clock.h",
        "fd.h",
        "log.h",
        "mapping.h",
        "result.h",
    ],
    linkopts = ["-pthread"],
    deps = [":page"],
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
)

cc_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
)

cc_library(
    name = "number",
    srcs = ["number.cc"],
    hdrs = ["number.h"],
    deps = [
        ":common",
        ":text",
    ],
)

cc_library(
    name = "size",
    srcs = ["size.cc"],
    hdrs = ["size.h"],
    deps = [
        ":common",
        ":number",
        ":text",
    ],
)

cc_library(
    name = "flags",
    srcs = ["flags.cc"],
    hdrs = ["flags.h"],
    deps = [
        ":common",
        ":text",
    ],
)

cc_library(
    name = "read_file",
    srcs = ["read_file.cc"],
    hdrs = ["read_file.h"],
    deps = [
        ":common",
        ":text",
    ],
)

cc_library(
    name = "request_server",
    srcs = ["request_server.cc"],
    hdrs = ["request_server.h"],
    deps = [":common"],
)

cc_library(
    name = "control",
    srcs = ["control.cc"],
    hdrs = ["control.h"],
    deps = [
        ":common",
        ":read_file",
        ":request_server",
        ":text",
    ],
)

cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
)

cc_library(
    name = "metrics_endpoint",
    srcs = ["metrics_endpoint.cc"],
    hdrs = ["metrics_endpoint.h"],
    deps = [
        ":common",
        ":json",
        ":number",
        ":request_server",
        ":text",
    ],
)

cc_library(
    name = "progress",
    srcs = ["progress.cc"],
    hdrs = ["progress.h"],
    deps = [
        ":common",
        ":number",
        ":size",
    ],
)

cc_library(
    name = "cgroup",
    srcs = ["cgroup.cc"],
    hdrs = ["cgroup.h"],
    deps = [
        ":number",
        ":read_file",
        ":text",
    ],
)

cc_library(
    name = "memory_limit",
    srcs = ["memory_limit.cc"],
    hdrs = ["memory_limit.h"],
    deps = [
        ":cgroup",
        ":common",
        ":read_file",
        ":size",
        ":text",
    ],
)

cc_library(
    name = "raw_syscall",
    hdrs = ["raw_syscall.h"],
)

cc_library(
    name = "range_map",
    hdrs = ["range_map.h"],
)

cc_library(
    name = "table",
    srcs = ["table.cc"],
    hdrs = ["table.h"],
    deps = [
        ":common",
        ":json",
    ],
)

cc_library(
    name = "fake_tree",
    testonly = True,
    srcs = ["fake_tree.cc"],
    hdrs = ["fake_tree.h"],
)

cc_test(
    name = "values_test",
    size = "small",
    srcs = ["values_test.cc"],
    copts = ["-O0"],
    deps = [
        ":json",
        ":number",
        ":page",
        ":size",
        ":table",
        ":text",
        "//tests:catch_main",
    ],
)

cc_test(
    name = "flags_test",
    size = "small",
    srcs = ["flags_test.cc"],
    copts = ["-O0"],
    deps = [
        ":flags",
        ":size",
        "//tests:catch_main",
    ],
)

cc_test(
    name = "memory_limit_test",
    size = "small",
    srcs = ["memory_limit_test.cc"],
    copts = ["-O0"],
    deps = [
        ":fake_tree",
        ":memory_limit",
        "//tests:catch_main",
    ],
)

cc_test(
    name = "endpoints_test",
    size = "small",
    srcs = ["endpoints_test.cc"],
    copts = ["-O0"],
    deps = [
        ":control",
        ":metrics_endpoint",
        ":page",
        "//tests:catch_main",
    ],
)

cc_test(
    name = "progress_test",
    size = "small",
    srcs = ["progress_test.cc"],
    copts = ["-O0"],
    deps = [
        ":common",
        ":page",
        ":progress",
        "//tests:catch_main",
    ],
)
