package(default_testonly = True)

cc_test(
    name = "volume_test",
    size = "small",
    srcs = ["volume_test.cc"],
    copts = ["-O0"],
    tags = ["sanitize"],
    deps = [
        "//filesystem:volume",
        "//tests:catch_main",
    ],
)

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
