load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_test")
load("//tools:rules.bzl", "folder_library")

folder_library(
    name = "testing",
    testonly = True,
    deps = [
        "//allocator:agent",
        "//common/os",
        "//pager/core",
    ],
)

cc_binary(
    name = "fuzzer",
    srcs = ["main.cc"],
    testonly = True,
    deps = [":testing"],
)

[cc_test(
    name = name,
    size = "large",
    srcs = ["main.cc"],
    args = args,
    tags = tags,
    deps = [":testing"],
) for name, args, tags in [
    ("fuzz_test", ["--steps=420000"], ["asan"]),
    ("reach_all_fuzz_test", ["--seed=22", "--steps=1", "--reach-all"], []),
    ("debugged_fuzz_test", ["--mode=debugged", "--steps=200000"], []),
    # In these two, a fork comes during a failing unmap, or while the pager waits for its result.
    ("fork_during_unmap_fuzz_test", ["--seed=4269384226", "--mode=static", "--steps=1"], []),
    ("fork_after_unmap_fuzz_test", ["--seed=1256", "--mode=static", "--steps=1"], []),
    ("long_fuzz_test", ["--seed=1000", "--steps=10000000", "--reach-all"], ["full"]),
    # Bazel keeps no result of an external test.
    ("new_seeds_fuzz_test", ["--seed=new", "--steps=2000000"], ["full", "external"]),
]]
