load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

[sh_test(
    name = name,
    srcs = [name + ".py"],
    data = [
        "calls.py",
        "mount.py",
        "//tests/support",
    ],
) for name in ["command_test", "failures_test", "files_test", "model_test"]]

[sh_test(
    name = "programs_%s_test" % mode,
    srcs = ["programs_test.sh"],
    args = [mode],
    data = ["//tests/support"],
    tags = tags,
) for mode, tags in {
    "killed": [],
    "rdma": ["full", "rdma"],
    "shm": ["full"],
}.items()]

sh_test(
    name = "user_test",
    srcs = ["user_test.sh"],
    data = ["//tests/support"],
    tags = ["guest"],
)
