load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "folder_library", "unit_test")

# Apart, because the rest needs the injected agent, which no sanitizer can build.
cc_library(
    name = "pool",
    srcs = ["pool.cc"],
    hdrs = ["pool.h"],
    deps = ["//host/client"],
)

folder_library(
    name = "service",
    exclude = ["pool.*"],
    deps = [
        ":pool",
        "//host/client",
        "//host/jobs",
        "//pager/daemon:settings",
        "//pager/trace",
    ],
)

unit_test(
    name = "pool_test",
    copts = [],
    tags = ["sanitize"],
    deps = [":pool"],
)
