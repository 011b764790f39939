load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:rules.bzl", "c_programs")

package(default_testonly = True)

PROGRAMS = {
    "mapping_storm": ("mapping_storm.c", []),
    "mapping_storm_static": ("mapping_storm.c", ["-static"]),
    "races_static": ("races.c", ["-static"]),
}

c_programs(PROGRAMS)

[sh_test(
    name = name,
    size = "enormous" if name == "long_storm_test" else "large",
    srcs = ["races_test.py"],
    args = args,
    data = PROGRAMS.keys() + ["//tests/support"],
    tags = tags,
) for name, args, tags in [
    ("races_test", ["Races", "Storm"], []),
    ("kernel_test", ["Races", "Storm"], ["full", "kernel", "two-processors"]),
    ("long_storm_test", ["LongStorm"], ["full"]),
]]
