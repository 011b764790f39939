load("@rules_shell//shell:sh_test.bzl", "sh_test")

[sh_test(
    name = name,
    srcs = [name + ".py"],
    data = [
        "commands.py",
        "//docs:manual",
        "//tests/support",
    ],
) for name in [
    "jobs_test",
    "servers_test",
    "usage_test",
]]

sh_test(
    name = "vm_test",
    size = "large",
    srcs = ["vm_test.sh"],
    data = [
        "auto_budget_in_vm.sh",
        "doctor_in_vm.sh",
        "//tests/support",
        "//tools:vm-run",
    ],
    tags = [
        "full",
        "vm",
    ],
)
