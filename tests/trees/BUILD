load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

PROGRAMS = ["holder", "workers"]

[cc_binary(
    name = name,
    srcs = [
        name + ".c",
        "//tests/compat:headers",
    ],
    copts = ["-iquotetests/compat"],
    linkopts = ["-pthread"],
    visibility = ["//tests:__subpackages__"],
) for name in PROGRAMS]

sh_test(
    name = "trees_test",
    srcs = ["trees_test.py"],
    data = PROGRAMS + ["//tests/support"],
)
