load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "volume",
    deps = ["//client:settings"],
)

unit_test(
    name = "volume_test",
    tags = ["sanitize"],
    deps = [":volume"],
)
