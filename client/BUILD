load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "folder_library")

cc_library(
    name = "interface",
    hdrs = ["store.h"],
    visibility = ["//visibility:public"],
    deps = ["//common/base"],
)

folder_library(
    name = "settings",
    exclude = ["store.*"],
    deps = [
        ":interface",
        "//fabric/discovery",
    ],
)

cc_library(
    name = "client",
    srcs = ["store.cc"],
    visibility = ["//visibility:public"],
    deps = ["//client/io"],
)
