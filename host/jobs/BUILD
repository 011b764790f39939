load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "jobs",
    deps = [
        "//common/net",
        "@nlohmann_json//:headers",
    ],
)
