load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

cc_library(
    name = "input",
    testonly = True,
    hdrs = ["input.h"],
    visibility = ["//memserver:__pkg__"],
    deps = ["//fabric/wire"],
)

# `run` compiles these again with clang. Building them here keeps them in step with the product.
cc_library(
    name = "fuzzers",
    testonly = True,
    srcs = glob(["*_fuzzer.cc"]),
    copts = ["-O0"],
    linkstatic = True,
    deps = [
        ":input",
        "//fabric/discovery",
        "//fabric/session",
    ],
)

sh_test(
    name = "fuzz_test",
    size = "large",
    srcs = ["run"],
    data = [
        "text.dict",
        ":fuzzers",
        "//memserver",
        "//memserver:server_fuzzer",
    ],
    tags = ["full"],
)
