cc_library(
    name = "kernel_support",
    srcs = ["kernel_support.cc"],
    hdrs = ["kernel_support.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//common",
        "//pager/protocol",
    ],
)
