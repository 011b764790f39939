cc_binary(
    name = "farheap",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":command",
        "//common:text",
        "//common:version",
    ],
)

cc_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    deps = ["//common"],
)
