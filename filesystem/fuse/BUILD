load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "fuse",
    deps = [
        "//client",
        "//filesystem/volume",
        "@fuse3//:on_demand",
    ],
)
