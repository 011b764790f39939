load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "cluster",
    deps = [
        "//client:interface",
        "//fabric/discovery",
        "//fabric/session",
    ],
)
