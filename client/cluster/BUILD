load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "cluster",
    deps = [
        "//client:settings",
        "//fabric/discovery",
        "//fabric/session",
    ],
)
