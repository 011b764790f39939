load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "server",
    deps = [
        "//fabric/discovery",
        "//fabric/session",
        "//memserver/sessions",
    ],
)

cc_binary(
    name = "memserver",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":server",
        "@libsystemd//:on_demand",
    ],
)

unit_test(
    name = "memserver_test",
    srcs = [
        "command_test.cc",
        "limits_test.cc",
    ],
    deps = [
        ":server",
        "//tests/fabric:harness",
    ],
)

cc_library(
    name = "server_fuzzer",
    srcs = ["server_fuzzer.cc"],
    copts = ["-O0"],
    linkstatic = True,
    testonly = True,
    visibility = ["//fabric/fuzz:__pkg__"],
    deps = [
        ":server",
        "//fabric/fuzz:input",
    ],
)
