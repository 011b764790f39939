load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:rules.bzl", "c_programs")

package(default_testonly = True)

PROGRAMS = {
    "flood": ("flood.c", []),
    "prefork": ("prefork.c", []),
    "share": ("share.c", []),
}

c_programs(PROGRAMS)

sh_test(
    name = "fleet_test",
    size = "large",
    srcs = ["fleet_test.py"],
    data = PROGRAMS.keys() + ["//tests/support"],
)

sh_test(
    name = "cgroups_test",
    size = "large",
    srcs = ["cgroups_test.sh"],
    data = [
        "prefork",
        "//tests/support",
        "//tools:vm-run",
    ],
    tags = [
        "full",
        "vm",
    ],
)

sh_test(
    name = "alerts_test",
    srcs = ["alerts_test.sh"],
    data = [
        "alerts_test.yaml",
        "//packaging",
    ],
)
