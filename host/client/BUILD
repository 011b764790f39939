load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "client",
    deps = [
        "//common/net",
        "//pager/hits",
        "//pager/linux",
    ],
)
