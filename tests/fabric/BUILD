load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

cc_library(
    name = "harness",
    srcs = ["driver.cc"],
    copts = ["-O0"],
    hdrs = [
        "driver.h",
        "suite.h",
    ],
    testonly = True,
    visibility = ["//visibility:public"],
    deps = [
        "//fabric/session",
        "//tests:catch_main",
        "//tests/support:cc",
    ],
)

# The one suite that every transport must pass, against real memservers.
cc_test(
    name = "fabric_test",
    srcs = [
        "access_test.cc",
        "lending_test.cc",
        "resume_test.cc",
        "transfer_test.cc",
    ],
    copts = ["-O0"],
    tags = [
        "rdma",
        "sanitize",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [":harness"],
)

cc_binary(
    name = "traffic_class_cases",
    srcs = ["traffic_class_test.cc"],
    copts = ["-O0"],
    testonly = True,
    deps = [":harness"],
)

sh_test(
    name = "traffic_class_test",
    srcs = ["traffic_class_test.sh"],
    args = ["$(location :traffic_class_cases)"],
    data = [":traffic_class_cases"],
    tags = ["rdma"],
)

cc_test(
    name = "adapter_test",
    srcs = [
        "adapter_test.cc",
        "simulated_adapter.cc",
        "simulated_adapter.h",
    ],
    copts = ["-O0"],
    linkstatic = True,
    tags = ["sanitize"],
    deps = [
        ":harness",
        "//memserver:server",
        "//tests/store:rig",
    ],
)
