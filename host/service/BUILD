load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "service",
    deps = [
        "//host/client",
        "//host/jobs",
        "//pager/daemon:settings",
        "//pager/trace",
    ],
)

unit_test(
    name = "pool_test",
    copts = [],
    tags = ["sanitize"],
    deps = [":service"],
)
