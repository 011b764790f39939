load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

[sh_test(
    name = name,
    srcs = ["//tests/support:over"],
    args = ["rdma", "128M", "tests/vm/%s.sh" % name],
    data = [
        name + ".sh",
        "//tests/support",
    ],
    tags = ["rdma"],
) for name in ["programs_test", "stopped_server_test"]]

[sh_test(
    name = name,
    size = "large",
    srcs = ["failover_test.sh"],
    args = [device],
    data = [
        "//tests/attach:hold",
        "//tests/support",
        "//tools:vm-run",
    ],
    tags = tags,
) for name, device, tags in [
    ("roce_failover_test", "rxe", ["guest", "linux-6.1"]),
    ("iwarp_failover_test", "siw", ["full", "vm"]),
]]

# Without CAP_SYS_PTRACE, fork takes another path.
FORK_CASES = [
    "daemon_outlives_command",
    "dontfork_in_bare_child",
    "exec_chain",
    "fork_child_keeps_snapshot",
    "fork_parent_keeps_snapshot",
    "process_vm_on_cold_pages",
    "spawn_with_cold_arguments",
    "stop_after_main_thread_exits",
]

[sh_test(
    name = name,
    srcs = ["as_user"],
    args = ["tests/compat/run", "--mib=16"] + only,
    data = [
        "//tests/compat:cases",
        "//tests/support",
    ],
    tags = ["guest"] + tags,
) for name, only, tags in [
    ("user_fork_test", ["--only"] + FORK_CASES, []),
    ("user_compat_test", [], ["full", "linux-6.12"]),
]]

sh_test(
    name = "iwarp_test",
    size = "large",
    srcs = ["iwarp_test.sh"],
    data = [
        "//tests/fabric:fabric_test",
        "//tests/store:fault_schedule_test",
        "//tests/compat:cases",
        "//tests/support",
        "//tools:vm-run",
    ],
    tags = [
        "full",
        "vm",
    ],
)
