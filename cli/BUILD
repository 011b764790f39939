cc_binary(
    name = "farheap",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = ["//cli/commands"],
)
