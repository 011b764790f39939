load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:rules.bzl", "c_programs")

package(default_testonly = True)

PROGRAMS = {
    "crash": ("crash.c", []),
    "crash_static": ("crash.c", ["-static"]),
    "secret": ("secret.c", []),
}

c_programs(PROGRAMS)

[sh_test(
    name = name,
    srcs = [name + ".py"],
    data = PROGRAMS.keys() + [
        "//tests/attach:hold",
        "//tests/support",
    ],
) for name in [
    "core_dumps_test",
    "leaks_test",
    "losses_test",
]]

sh_test(
    name = "machine_test",
    srcs = ["machine_test.sh"],
    data = [
        "//tests/attach:hold",
        "//tests/attach:hold_static",
        "//tests/support",
    ],
    tags = [
        "guest",
        "linux-6.12",
    ],
)
