load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "directory",
    deps = [
        "//client/cluster",
        "//client/codec",
    ],
)
