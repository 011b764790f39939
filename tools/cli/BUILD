cc_binary(
    name = "farheap",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":bench_command",
        ":command",
        ":doctor_command",
        ":drain_command",
        ":mount_command",
        ":resize_command",
        ":run_command",
        ":status_command",
        ":top_command",
        "//common:text",
        "//common:version",
    ],
)

cc_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    deps = ["//common"],
)

cc_library(
    name = "report",
    srcs = ["report.cc"],
    hdrs = ["report.h"],
    deps = [
        "//common",
        "//common:text",
    ],
)

cc_library(
    name = "census",
    srcs = ["census.cc"],
    hdrs = ["census.h"],
    deps = [
        ":report",
        "//common",
        "//common:control",
        "//common:number",
        "//common:read_file",
        "//common:text",
    ],
)

cc_library(
    name = "target",
    srcs = ["target.cc"],
    hdrs = ["target.h"],
    deps = [
        ":census",
        "//common",
        "//common:text",
        "//fabric:url",
    ],
)

cc_library(
    name = "connect_flags",
    srcs = ["connect_flags.cc"],
    hdrs = ["connect_flags.h"],
    deps = [
        "//client:settings",
        "//client:store_flags",
        "//common",
        "//common:flags",
        "//fabric:interface",
    ],
)

cc_library(
    name = "sizing_advice",
    srcs = ["sizing_advice.cc"],
    hdrs = ["sizing_advice.h"],
    deps = [
        ":report",
        "//common:number",
        "//common:page",
        "//common:size",
        "//common:table",
    ],
)

cc_library(
    name = "status_text",
    srcs = ["status_text.cc"],
    hdrs = ["status_text.h"],
    deps = [
        ":census",
        ":report",
        ":sizing_advice",
        "//common",
        "//common:json",
        "//common:number",
        "//common:size",
        "//common:table",
        "//common:text",
        "//fabric",
    ],
)

cc_library(
    name = "dashboard",
    srcs = ["dashboard.cc"],
    hdrs = ["dashboard.h"],
    deps = [
        ":census",
        ":report",
        ":status_text",
        "//common",
        "//common:number",
        "//common:size",
        "//common:table",
    ],
)

cc_library(
    name = "terminal",
    srcs = ["terminal.cc"],
    hdrs = ["terminal.h"],
    deps = [
        "//common",
        "//common:text",
    ],
)

cc_library(
    name = "status_command",
    srcs = ["status_command.cc"],
    hdrs = ["status_command.h"],
    deps = [
        ":census",
        ":command",
        ":connect_flags",
        ":status_text",
        ":target",
        "//common",
        "//common:flags",
        "//common:json",
        "//fabric",
    ],
)

cc_library(
    name = "top_command",
    srcs = ["top_command.cc"],
    hdrs = ["top_command.h"],
    deps = [
        ":census",
        ":command",
        ":connect_flags",
        ":dashboard",
        ":status_text",
        ":target",
        ":terminal",
        "//common",
        "//common:flags",
        "//common:number",
        "//common:progress",
        "//common:table",
        "//fabric",
    ],
)

cc_library(
    name = "resize_command",
    srcs = ["resize_command.cc"],
    hdrs = ["resize_command.h"],
    deps = [
        ":census",
        ":command",
        "//common:control",
        "//common:flags",
        "//common:memory_limit",
        "//common:size",
        "//common:text",
    ],
)

cc_library(
    name = "drain_command",
    srcs = ["drain_command.cc"],
    hdrs = ["drain_command.h"],
    deps = [
        ":command",
        ":connect_flags",
        "//common",
        "//common:flags",
        "//common:number",
        "//common:progress",
        "//common:size",
        "//common:text",
        "//fabric",
    ],
)

cc_library(
    name = "doctor_command",
    srcs = ["doctor_command.cc"],
    hdrs = ["doctor_command.h"],
    deps = [
        ":command",
        ":connect_flags",
        "//common:flags",
        "//common:progress",
        "//tools/doctor:rdma_checks",
        "//tools/doctor:server_checks",
        "//tools/doctor:system_checks",
    ],
)

cc_test(
    name = "views_test",
    size = "small",
    srcs = ["views_test.cc"],
    copts = ["-O0"],
    deps = [
        ":dashboard",
        ":sizing_advice",
        ":status_text",
        "//common:json",
        "//common:page",
        "//tests:catch_main",
    ],
)

cc_library(
    name = "run_command",
    srcs = [
        "executable.cc",
        "pager_command.cc",
        "run_command.cc",
    ],
    hdrs = [
        "executable.h",
        "pager_command.h",
        "run_command.h",
    ],
    deps = [
        ":command",
        "//common:text",
        "//pager",
        "//pager/protocol",
    ],
)

cc_library(
    name = "bench_command",
    srcs = ["bench_command.cc"],
    hdrs = ["bench_command.h"],
    deps = [
        ":command",
        "//client:store_flags",
        "//common:flags",
        "//common:json",
        "//common:number",
        "//common:page",
        "//common:progress",
        "//common:size",
        "//common:table",
        "//tools/bench",
    ],
)

cc_library(
    name = "mount_command",
    srcs = ["mount_command.cc"],
    hdrs = ["mount_command.h"],
    deps = [
        ":command",
        "//common:text",
        "//filesystem",
        "//filesystem:settings",
    ],
)
