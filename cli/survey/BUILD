load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "survey",
    deps = ["//common/os"],
)
