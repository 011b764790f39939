package(default_testonly = True)

PROGRAMS = {
    "crash": ("crash.c", []),
    "crash_static": ("crash.c", ["-static"]),
    "secret": ("secret.c", []),
}

[genrule(
    name = name + "_program",
    srcs = [
        source,
        "//tests/compat:headers",
    ],
    outs = [name],
    cmd = "gcc -O2 -Wall -Werror -pthread -iquote tests/compat %s $(location %s) -o $@" % (" ".join(flags), source),
) for name, (source, flags) in PROGRAMS.items()]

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
