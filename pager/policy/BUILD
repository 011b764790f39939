load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "policy",
    deps = ["//common/base:headers"],
)

# How well the policy does on whole traces is tested in //tools/simulate.
[unit_test(
    name = name,
    copts = [],
    tags = ["sanitize"],
    deps = [":policy"],
) for name in ["fetching_test", "replacement_test"]]

unit_test(
    name = "stall_controller_test",
    deps = [":policy"],
)
