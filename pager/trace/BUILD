load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "folder_library")

cc_library(
    name = "agent_bytes",
    srcs = ["//allocator:injected_agent_bytes"],
)

folder_library(
    name = "trace",
    deps = [
        ":agent_bytes",
        "//pager/linux",
    ],
)
