cc_library(
    name = "pattern",
    srcs = [
        "arguments.cc",
        "pattern.cc",
    ],
    hdrs = [
        "arguments.h",
        "pattern.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//common",
        "//common:size",
        "//common:text",
    ],
)

# What `farheap bench` measures.
cc_library(
    name = "bench",
    srcs = [
        "figures.cc",
        "paged.cc",
        "transport.cc",
    ],
    hdrs = [
        "figures.h",
        "paged.h",
        "transport.h",
    ],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":pattern",
        "//client",
        "//common",
        "//common:size",
    ],
)

[cc_binary(
    name = name,
    srcs = [name + ".cc"],
    deps = [
        ":pattern",
        "//common",
        "//common:number",
    ],
) for name in [
    "floor",
    "touch",
    "touch_umap",
]]

sh_test(
    name = "bench_test",
    size = "medium",
    srcs = ["bench_test.py"],
    data = glob(["reporting/*.py"]) + ["//tests/support"],
)
