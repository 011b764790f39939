filegroup(
    name = "packaging",
    srcs = glob(["**"]),
    visibility = [
        "//tests/fleet:__pkg__",
        "//tests/host:__pkg__",
        "//tests/packaging:__pkg__",
        "//tools/manual:__pkg__",
    ],
)
