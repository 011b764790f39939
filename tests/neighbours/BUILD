load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

sh_test(
    name = "neighbours_test",
    srcs = ["neighbours_test.py"],
    data = glob([
        "*.c",
        "*.cc",
        "*.h",
    ]) + [
        "//allocator/examples:far_numpy.py",
        "//tests/compat:headers",
        "//tests/paging:jobs.py",
        "//tests/support",
    ],
)

sh_test(
    name = "sweep_test",
    size = "enormous",
    srcs = ["sweep_test.py"],
    data = ["//tests/support"],
    tags = ["full"],
)
