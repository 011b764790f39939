load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "link",
    deps = ["//fabric/wire"],
)
