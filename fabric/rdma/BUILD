load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "rdma",
    deps = [
        "//fabric/link",
        "@libibverbs//:on_demand",
        "@librdmacm//:on_demand",
    ],
)
