load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "discovery",
    linkopts = ["-lcurl"],
    deps = ["//fabric/link"],
)

unit_test(
    name = "membership_test",
    deps = [
        ":discovery",
        "//tests/support:cc",
    ],
)
