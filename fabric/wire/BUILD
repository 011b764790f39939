load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "wire",
    deps = ["//fabric"],
)

unit_test(
    name = "wire_test",
    tags = ["sanitize"],
    deps = [":wire"],
)
