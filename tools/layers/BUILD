load("@rules_shell//shell:sh_test.bzl", "sh_test")

sh_test(
    name = "check_test",
    size = "small",
    srcs = ["check_test.py"],
    data = ["check.py"],
)
