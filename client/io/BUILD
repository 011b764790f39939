load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "io",
    deps = ["//client/local"],
)
