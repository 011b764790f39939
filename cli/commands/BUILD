load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "commands",
    deps = [
        "//cli/bench",
        "//cli/doctor",
        "//cli/status",
        "//cli/survey",
        "//filesystem/fuse",
        "//host/service",
        "//pager/daemon:settings",
        "//pager/trace",
        "//swap",
        "@libsystemd//:on_demand",
    ],
)
