load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

[sh_test(
    name = name,
    srcs = [name + ".py"],
    data = [
        "volume.py",
        "//tests/support",
    ],
) for name in ["command_test", "failures_test", "model_test", "protocol_test"]]

sh_test(
    name = "kernel_test",
    srcs = ["kernel_test.sh"],
    data = [
        "guest.sh",
        "//tests/fleet:prefork",
        "//tests/support",
    ],
    tags = ["guest"],
)

[sh_test(
    name = "%s_%s_test" % (script, name),
    size = "enormous",
    srcs = [script + "_test.sh"],
    args = [argument],
    data = [
        "guest.sh",
        "//tests/support",
        "//tools:vm-run",
    ],
    tags = [
        "full",
        "vm",
    ],
) for script, name, argument in [
    ("postgres", "oldest", "6.1"),
    ("postgres", "newest", "7"),
    ("pressure", "rdma", "rdma"),
    ("pressure", "tcp", "tcp"),
]]
