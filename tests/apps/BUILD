load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

filegroup(
    name = "workloads",
    srcs = glob(["*.sh"]) + [
        "corpus.py",
        "run",
        "service.go",
        "workload.bash",
    ],
    visibility = ["//visibility:public"],
)

[sh_test(
    name = name,
    size = "large",
    srcs = ["apps_test.bash"],
    args = workloads.split(" "),
    data = [
        ":workloads",
        "//tests/support",
    ],
    tags = tags,
) for name, workloads, tags in [
    ("tools_test", "sort python sqlite", []),
    ("servers_test", "redis memcached", ["full"]),
    ("runtimes_test", "java node gxx", ["full"]),
    ("prefork_test", "nginx pool", ["full"]),
    ("php_test", "php", []),
    ("without_preload_test", "go busybox", ["full"]),
    ("attached_test", "redis java --attach", ["full"]),
    ("xz_test", "xz", ["full"]),
    ("tables_and_arrays_test", "perl heat", ["full"]),
]]

[sh_test(
    name = suite.replace("-", "_") + "_test",
    size = "large",
    srcs = ["suites_test.py"],
    args = [suite],
    data = [
        "ballast.c",
        "//tests/support",
    ],
    tags = ["full"],
) for suite in ["cpython", "stress-ng"]]
