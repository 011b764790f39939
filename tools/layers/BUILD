sh_test(
    name = "check_test",
    size = "small",
    srcs = ["check_test.py"],
    data = ["check.py"],
)
