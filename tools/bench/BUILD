load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

[cc_binary(
    name = name,
    srcs = [name + ".cc"],
    deps = ["//cli/bench:pattern"],
) for name in [
    "floor",
    "fork_cost",
    "service_load",
    "touch",
    "touch_umap",
]]

sh_test(
    name = "bench_test",
    size = "medium",
    srcs = ["bench_test.py"],
    data = glob(["reporting/*.py"]) + ["//tests/support"],
)
