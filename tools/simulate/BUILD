load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

cc_library(
    name = "simulator",
    srcs = [
        "baselines.cc",
        "replay.cc",
        "synthetic.cc",
        "trace.cc",
    ],
    hdrs = [
        "baselines.h",
        "replay.h",
        "synthetic.h",
        "trace.h",
    ],
    deps = [
        "//cli/bench:pattern",
        "//pager/testing",
    ],
)

cc_binary(
    name = "simulate",
    srcs = ["main.cc"],
    deps = [":simulator"],
)

cc_test(
    name = "simulate_test",
    srcs = ["simulate_test.cc"],
    deps = [
        ":simulator",
        "//tests:catch_main",
    ],
)

cc_test(
    name = "max_stall_test",
    srcs = ["max_stall_test.cc"],
    deps = [
        ":simulator",
        "//tests:catch_main",
    ],
)

sh_test(
    name = "large_heap_test",
    size = "large",
    srcs = [":max_stall_test"],
    args = ["[large]"],
    tags = ["full"],
)
