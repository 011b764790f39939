load("@rules_shell//shell:sh_test.bzl", "sh_test")

sh_test(
    name = "report_test",
    size = "small",
    srcs = ["report_test.py"],
    data = ["report.py"],
)
