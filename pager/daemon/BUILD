load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//tools:rules.bzl", "folder_library")

cc_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = ["settings.h"],
    visibility = [
        "//cli:__subpackages__",
        "//host/service:__pkg__",
    ],
    deps = [
        "//client:settings",
        "//host/client",
    ],
)

folder_library(
    name = "daemon",
    exclude = ["settings.*"],
    deps = [
        ":settings",
        "//client",
        "//pager/trace",
    ],
)

cc_binary(
    name = "farheap-pager",
    srcs = ["main.cc"],
    visibility = ["//:__pkg__"],
    deps = [":daemon"],
)
