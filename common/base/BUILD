load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "folder_library")

# What code inside other programs may use: it needs nothing at link time.
cc_library(
    name = "headers",
    hdrs = [
        "clock.h",
        "page.h",
        "range.h",
        "range_map.h",
        "units.h",
    ],
    visibility = ["//visibility:public"],
)

folder_library(
    name = "base",
    exclude = [
        "clock.h",
        "page.h",
        "range.h",
        "range_map.h",
        "units.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        ":headers",
        "@fmt//:headers",
    ],
)
