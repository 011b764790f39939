load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "daemon",
    deps = [
        "//client",
        "//pager/core",
    ],
)
