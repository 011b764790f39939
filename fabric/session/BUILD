load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "session",
    deps = [
        "//fabric/rdma",
        "//fabric/shm",
        "//fabric/tcp",
    ],
)

unit_test(
    name = "private_server_test",
    deps = ["//tests/fabric:harness"],
)
