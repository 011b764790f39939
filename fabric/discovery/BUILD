load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "discovery",
    deps = [
        "//fabric/link",
        "@libcurl//:on_demand",
    ],
)

unit_test(
    name = "membership_test",
    deps = [
        ":discovery",
        "//tests/support:cc",
    ],
)
