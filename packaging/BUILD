filegroup(
    name = "packaging",
    srcs = glob(["**"]),
    visibility = ["//tests/packaging:__pkg__"],
)
