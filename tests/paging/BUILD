load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_test")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

exports_files(["jobs.py"])

cc_binary(
    name = "model",
    srcs = ["model.cc"],
    linkopts = ["-pthread"],
    deps = [
        "//common/base:headers",
        "//common/arch",
    ],
)

[sh_test(
    name = name,
    srcs = ["model_test.sh"],
    args = args,
    data = [
        ":model",
        "//tests/support",
    ],
    tags = tags,
) for name, args, tags in [
    ("model_test", ["3", "1500"], []),
    ("long_model_test", ["9", "5000"], ["full"]),
]]

[cc_binary(
    name = name,
    srcs = [
        name + ".c",
        "//tests/compat:headers",
    ],
    copts = ["-iquotetests/compat"],
    linkopts = ["-pthread"],
    deps = ["@libibverbs//:linked"] if name == "registered_memory" else [],
    visibility = ["//tests:__subpackages__"],
) for name in [
    "crowd",
    "forbid",
    "fork_storm",
    "kill_workers",
    "registered_memory",
    "scenarios",
]]

genrule(
    name = "link_fork_storm_static",
    srcs = [
        "fork_storm.c",
        "//tests/compat:headers",
    ],
    outs = ["fork_storm_static"],
    cmd = "gcc -O2 -static -pthread -iquote tests/compat $(location fork_storm.c) -o $@",
)

[sh_test(
    name = name,
    srcs = [name + ".py"],
    data = [
        "jobs.py",
        ":crowd",
        ":forbid",
        ":fork_storm",
        ":fork_storm_static",
        ":kill_workers",
        ":scenarios",
        "//tests/support",
    ],
) for name in ["job_test", "stopping_test"]]

sh_test(
    name = "registered_memory_test",
    srcs = ["registered_memory_test.sh"],
    data = [
        ":registered_memory",
        "//tests/support",
    ],
    tags = ["rdma"],
)

cc_binary(
    name = "library_cases",
    srcs = ["library_test.cc"],
    deps = [
        "//allocator:api",
        "//common/base:headers",
        "//tests:catch_main",
    ],
)

sh_test(
    name = "library_test",
    srcs = ["library_test.sh"],
    data = [
        ":library_cases",
        "//allocator/examples:far_vector",
        "//allocator/examples:preload.sh",
        "//tests/support",
    ],
)

cc_test(
    name = "engine_test",
    srcs = [
        "engine_test.cc",
        "rig.cc",
        "rig.h",
    ],
    tags = ["sanitize"],
    deps = [
        "//allocator:agent",
        "//pager/linux",
        "//tests:catch_main",
    ],
)

cc_test(
    name = "waker_test",
    srcs = ["waker_test.cc"],
    tags = ["sanitize"],
    deps = [
        "//pager/linux",
        "//tests:catch_main",
    ],
)

cc_test(
    name = "confine_test",
    srcs = ["confine_test.cc"],
    copts = ["-O0"],
    deps = [
        "//allocator:agent",
        "//tests:catch_main",
    ],
)
