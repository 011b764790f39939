load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "os",
    deps = ["//common/text"],
)

unit_test(
    name = "memory_limit_test",
    deps = [
        ":os",
        "//tests/support:cc",
    ],
)

unit_test(
    name = "proc_files_test",
    deps = [":os"],
)

unit_test(
    name = "worker_threads_test",
    tags = ["sanitize"],
    deps = [":os"],
)
