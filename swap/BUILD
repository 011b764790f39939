load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "swap",
    deps = [
        "//client",
        "//common/net",
        "@libsystemd//:on_demand",
    ],
)
