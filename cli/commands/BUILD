load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "commands",
    deps = [
        "//cli/bench",
        "//cli/doctor",
        "//cli/host",
        "//cli/status",
        "//cli/survey",
        "//filesystem/fuse",
        "//pager/daemon:settings",
        "//pager/trace",
    ],
)
