load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "doctor",
    deps = [
        "//fabric/session",
        "//host/client",
    ],
)

unit_test(
    name = "checks_test",
    deps = [
        ":doctor",
        "//tests/support:cc",
    ],
)
