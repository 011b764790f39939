load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

cc_binary(
    name = "service",
    srcs = [
        "service.c",
        "//tests/compat:headers",
    ],
    copts = ["-iquotetests/compat"],
    linkopts = ["-pthread"],
)

DATA = [
    ":service",
    "//tests/support",
]

sh_test(
    name = "services_test",
    size = "large",
    srcs = ["services_test.py"],
    data = DATA,
)

sh_test(
    name = "hits_test",
    size = "large",
    srcs = ["hits_test.py"],
    data = DATA,
    tags = [
        "guest",
        "linux-6.12",
    ],
)

sh_test(
    name = "page_idle_test",
    size = "enormous",
    srcs = ["page_idle_test.sh"],
    data = DATA + [
        "hits_test.py",
        "//tools:vm-run",
    ],
    tags = [
        # An attach looks for hits for 3 s, and an emulated guest needs all its processors for that.
        "exclusive",
        "full",
        "vm",
    ],
)
