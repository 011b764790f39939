load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:rules.bzl", "c_programs")

package(default_testonly = True)

PROGRAMS = {
    "busy": ("busy.c", []),
    "hold": ("hold.c", []),
    "hold_static": ("hold.c", ["-static"]),
    "resize_blocks": ("resize_blocks.c", ["-static"]),
    "states": ("states.c", []),
    "transfers": ("transfers.c", []),
}

c_programs(PROGRAMS)

[sh_test(
    name = name,
    size = "large",
    srcs = ["attach_test.py"],
    args = args,
    data = PROGRAMS.keys() + [
        "grow.go",
        "//tests/support",
    ],
    tags = tags,
) for name, args, tags in [
    ("attach_test", ["WithoutPreload", "Running", "Refusals"], []),
    ("rounds_test", ["ManyRounds"], ["full"]),
]]

[sh_test(
    name = name,
    size = "large",
    srcs = ["harmless_test.py"],
    args = args,
    data = PROGRAMS.keys() + ["//tests/support"],
    tags = tags,
) for name, args, tags in [
    ("harmless_test", [], []),
    ("harmless_kernel_test", ["Threads", "States.test_the_agent_starts_from_a_state_of_its_own"], ["kernel", "guest"]),
]]
