load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "memory",
    deps = ["//fabric/rdma"],
)
