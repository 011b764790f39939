load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "core",
    deps = [
        "//client:interface",
        "//pager/linux",
    ],
)

unit_test(
    name = "parts_test",
    tags = ["sanitize"],
    deps = [":core"],
)
