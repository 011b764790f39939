load("@rules_cc//cc:defs.bzl", "cc_binary")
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

cc_binary(
    name = "pauser",
    srcs = ["pauser.cc"],
)

[sh_test(
    name = "%s_%s_test" % (script, name),
    size = "enormous",
    srcs = [script + "_test.sh"],
    args = [argument],
    data = [
        "guest.sh",
        ":pauser",
        "//tests/support",
        "//tools:vm-run",
    ],
    tags = [
        "full",
        "vm",
    ],
) for script, name, argument in [
    ("bursts", "oldest", "6.1"),
    ("bursts", "debian_13", "6.12"),
    ("bursts", "newest", "7"),
    ("postgres", "oldest", "6.1"),
    ("postgres", "newest", "7"),
    ("pressure", "rdma", "rdma"),
    ("pressure", "tcp", "tcp"),
]]
