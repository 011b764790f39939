load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "host",
    linkopts = ["-lsystemd"],
    deps = [
        "//cli/status",
        "//pager/host",
    ],
)
