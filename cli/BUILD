load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "farheap",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = ["//cli/commands"],
)
