load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "linux",
    deps = [
        "//common/os",
        "//pager/core",
    ],
)

unit_test(
    name = "hazards/mount_table_test",
    deps = [":linux"],
)

unit_test(
    name = "proc/job_members_test",
    deps = [":linux"],
)

unit_test(
    name = "userfault/caller_tracer_test",
    deps = [":linux"],
)
