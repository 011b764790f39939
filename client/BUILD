USERS = [
    "//filesystem:__subpackages__",
    "//pager:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
]

cc_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = ["settings.h"],
    visibility = USERS,
    deps = ["//common"],
)

cc_library(
    name = "client",
    hdrs = ["store.h"],
    visibility = USERS,
    deps = [":settings"],
)
