load("@rules_shell//shell:sh_test.bzl", "sh_test")

sh_test(
    name = "packaging_test",
    srcs = ["packaging_test.py"],
    data = [
        "//packaging",
        "//tests/support",
    ],
)
