load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "arch",
)

unit_test(
    name = "injected_code_test",
    deps = [":arch"],
)
