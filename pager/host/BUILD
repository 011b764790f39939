load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "host",
    deps = [
        "//common/net",
        "//pager/hits",
        "//pager/linux",
    ],
)

unit_test(
    name = "pool_test",
    copts = [],
    tags = ["sanitize"],
    deps = [":host"],
)
