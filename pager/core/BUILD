load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "core",
    deps = [
        "//client:interface",
        "//pager/policy",
        "//pager/protocol",
    ],
)

unit_test(
    name = "parts_test",
    data = ["//docs:manual"],
    tags = ["sanitize"],
    deps = ["//pager/testing"],
)

unit_test(
    name = "change_plan_test",
    tags = ["sanitize"],
    deps = [":core"],
)

unit_test(
    name = "crowd_test",
    copts = [],
    deps = ["//pager/testing"],
)

unit_test(
    name = "overlapping_calls_test",
    deps = ["//pager/testing"],
)
