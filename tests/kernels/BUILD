load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

PROGRAMS = {
    "direct_fuse": ["@fuse3//:linked"],
    "held_pages": [],
    "libfabric_sends_from_reused_block": ["@libfabric//:linked"],
    "merged_pages_keep_writes": [],
    "migrating": [],
    "migration_during_eviction": [],
    "mixed_work": [],
    "unseen_facilities": [],
}

[cc_binary(
    name = name,
    srcs = [
        name + ".c",
        "//tests/compat:headers",
    ],
    copts = ["-iquotetests/compat"],
    linkopts = ["-pthread"],
    deps = libraries,
) for name, libraries in PROGRAMS.items()]

STATIC_PROGRAMS = {
    "incremental_collector": "$$(pkg-config --cflags --libs bdw-gc)",
    "unseen_facilities": "",
}

[genrule(
    name = "link_" + name,
    srcs = [
        name + ".c",
        "//tests/compat:headers",
    ],
    outs = ["static/" + name],
    cmd = "gcc -O2 -static -pthread -iquotetests/compat -Wl,--no-warnings $(location %s.c) %s -o $@" % (name, libraries),
) for name, libraries in STATIC_PROGRAMS.items()]

[sh_test(
    name = name,
    srcs = [script],
    args = args,
    data = PROGRAMS.keys() + ["static/" + program for program in STATIC_PROGRAMS] + [
        "demo_test.sh",
        "guest.sh",
        "//tests/apps:workloads",
        "//tests/support",
    ],
    tags = ["kernel", "guest"] + tags,
) for name, script, args, tags in [
    ("cases_test", "cases_test.sh", [], []),
    ("unseen_facilities_test", "unseen_facilities_test.sh", [], []),
    ("pressure_test", "pressure_test.sh", ["25"], []),
    ("demo_test", "//tests/support:over", ["rdma", "384M", "tests/kernels/demo_test.sh"], ["full", "linux-6.18.15"]),
]]
