sh_test(
    name = "packaging_test",
    size = "small",
    srcs = ["packaging_test.py"],
    data = glob([
        "kubernetes/*",
        "man/*",
    ]) + [
        "completion.bash",
        "//tests/support",
    ],
)
