filegroup(
    name = "packaging",
    srcs = glob(["**"]),
    visibility = [
        "//tests/packaging:__pkg__",
        "//tools/manual:__pkg__",
    ],
)
