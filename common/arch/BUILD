load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "arch",
)

cc_library(
    name = "on_demand_stubs",
    textual_hdrs = ["on_demand_stubs.inc"],
    visibility = ["//visibility:public"],
)

unit_test(
    name = "injected_code_test",
    deps = [":arch"],
)
