package(default_testonly = True)

PROGRAMS = {
    "direct_fuse": ["-lfuse3"],
    "held_pages": [],
    "libfabric_sends_from_reused_block": ["-lfabric"],
    "merged_pages_keep_writes": [],
    "migrating": [],
    "migration_during_eviction": [],
    "mixed_work": [],
}

[cc_binary(
    name = name,
    srcs = [
        name + ".c",
        "//tests/compat:headers",
    ],
    copts = ["-iquotetests/compat"],
    linkopts = ["-pthread"] + libraries,
) for name, libraries in PROGRAMS.items()]

[sh_test(
    name = name,
    srcs = [script],
    args = args,
    data = PROGRAMS.keys() + [
        "demo_test.sh",
        "guest.sh",
        "//tests/apps:workloads",
        "//tests/support",
    ],
    tags = ["kernel", "guest"] + tags,
) for name, script, args, tags in [
    ("cases_test", "cases_test.sh", [], []),
    ("pressure_test", "pressure_test.sh", ["25"], []),
    ("demo_test", "//tests/support:over", ["rdma", "384M", "tests/kernels/demo_test.sh"], ["full", "linux-6.18.15"]),
]]
