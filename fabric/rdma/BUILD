load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "rdma",
    linkopts = [
        "-libverbs",
        "-lrdmacm",
    ],
    deps = ["//fabric/link"],
)
