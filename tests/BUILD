load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "catch_main",
    testonly = True,
    srcs = ["catch_main.cc"],
    hdrs = ["catch.h"],
    copts = ["-O0"],
    linkstatic = True,
    visibility = ["//visibility:public"],
    deps = ["@catch2//:linked"],
)
