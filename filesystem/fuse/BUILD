load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "fuse",
    linkopts = ["-lfuse3"],
    deps = [
        "//client",
        "//filesystem/volume",
    ],
)
