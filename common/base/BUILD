load("//tools:rules.bzl", "folder_library")

# What code inside other programs may use: it needs nothing at link time.
cc_library(
    name = "headers",
    hdrs = [
        "page.h",
        "range_map.h",
    ],
    visibility = ["//visibility:public"],
)

folder_library(
    name = "base",
    exclude = [
        "page.h",
        "range_map.h",
    ],
    linkopts = ["-pthread"],
    deps = [":headers"],
)
