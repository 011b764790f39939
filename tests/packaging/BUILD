sh_test(
    name = "packaging_test",
    srcs = ["packaging_test.py"],
    data = [
        "//packaging",
        "//tests/support",
    ],
)
