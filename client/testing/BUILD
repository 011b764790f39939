load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "testing",
    testonly = True,
    deps = ["//client"],
)
