load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "net",
    deps = ["//common/os"],
)

unit_test(
    name = "endpoints_test",
    deps = [":net"],
)
