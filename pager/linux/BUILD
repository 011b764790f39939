load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "linux",
    deps = [
        "//common/os",
        "//pager/core",
    ],
)
