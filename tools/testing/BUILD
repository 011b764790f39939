sh_test(
    name = "report_test",
    size = "small",
    srcs = ["report_test.py"],
    data = ["report.py"],
)
