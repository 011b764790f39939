load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

[sh_test(
    name = name,
    srcs = ["runtimes_test.py"],
    args = args,
    data = glob(["*.c"]) + [
        "//tests/paging:jobs.py",
        "//tests/paging:scenarios",
        "//tests/support",
    ],
    tags = tags,
) for name, args, tags in [
    ("runtimes_test", ["Runtimes", "Libraries"], []),
    ("browser_test", ["Browser"], ["full"]),
]]
