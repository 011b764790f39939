load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "status",
    deps = [
        "//fabric/discovery",
        "//fabric/session",
        "//host/client",
        "//host/jobs",
    ],
)

unit_test(
    name = "views_test",
    deps = [":status"],
)
