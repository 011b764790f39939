load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "sessions",
    deps = [
        "//fabric/rdma",
        "//memserver/memory",
    ],
)
