load("@rules_shell//shell:sh_test.bzl", "sh_test")

sh_test(
    name = "generated_files_test",
    size = "small",
    srcs = ["generate"],
    args = ["--check"],
    data = [
        "formats.py",
        "help_text.py",
        "//docs:manual",
        "//packaging",
        "//tests/support",
    ],
)

sh_test(
    name = "links_test",
    size = "small",
    srcs = ["links_test.py"],
    data = ["//docs:manual"],
)
