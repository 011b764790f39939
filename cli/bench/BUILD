load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "folder_library")

cc_library(
    name = "pattern",
    srcs = [
        "arguments.cc",
        "pattern.cc",
    ],
    hdrs = [
        "arguments.h",
        "pattern.h",
    ],
    visibility = ["//visibility:public"],
    deps = ["//common/os"],
)

folder_library(
    name = "bench",
    exclude = [
        "arguments.*",
        "pattern.*",
    ],
    deps = [
        ":pattern",
        "//client",
    ],
)
