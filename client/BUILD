load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "interface",
    exclude = ["store.cc"],
    deps = ["//fabric/discovery"],
)

cc_library(
    name = "client",
    srcs = ["store.cc"],
    visibility = ["//visibility:public"],
    deps = ["//client/io"],
)
