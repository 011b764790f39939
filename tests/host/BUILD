load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

cc_binary(
    name = "hot_set",
    srcs = [
        "hot_set.c",
        "//tests/compat:headers",
    ],
    copts = ["-iquotetests/compat"],
    linkopts = ["-pthread"],
)

[sh_test(
    name = name,
    size = "large",
    srcs = ["host_test.py"],
    args = args,
    data = [
        ":hot_set",
        "//packaging",
        "//tests/support",
        "//tests/trees:workers",
    ],
    tags = tags,
) for name, args, tags in [
    ("host_test", ["Pools", "Lending", "Settings", "MaxStall"], []),
    # Its many jobs would starve a test that ran beside it.
    ("scale_test", ["Scale"], ["exclusive", "full"]),
]]

sh_test(
    name = "cgroup_test",
    size = "large",
    srcs = ["cgroup_test.sh"],
    data = [
        ":hot_set",
        "//tests/support",
        "//tools:vm-run",
    ],
    tags = [
        "full",
        "vm",
    ],
)
