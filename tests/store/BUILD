load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

cc_library(
    name = "rig",
    testonly = True,
    srcs = [
        "checked_store.cc",
        "donor.cc",
        "proxy.cc",
    ],
    hdrs = [
        "checked_store.h",
        "donor.h",
        "page_pattern.h",
        "proxy.h",
    ],
    visibility = ["//tests/fabric:__pkg__"],
    deps = [
        "//client",
        "//tests/support:cc",
    ],
)

[
    cc_test(
        name = name,
        srcs = [name + ".cc"],
        copts = ["-O0"],
        tags = tags,
        visibility = ["//tests/vm:__pkg__"],
        deps = [
            ":rig",
            "//tests:catch_main",
        ],
    )
    for name, tags in {
        "fault_schedule_test": ["sanitize"],
        "loss_test": ["sanitize"],
        "membership_test": [],
        "network_test": ["sanitize"],
        "room_test": ["sanitize"],
        "store_test": ["sanitize"],
    }.items()
]

cc_test(
    name = "hot_path_test",
    srcs = ["hot_path_test.cc"],
    deps = [
        ":rig",
        "//tests:catch_main",
    ],
)

cc_test(
    name = "simulation_test",
    srcs = ["simulation_test.cc"],
    deps = [
        "//client/testing",
        "//tests:catch_main",
    ],
)

cc_binary(
    name = "checking_job",
    testonly = True,
    srcs = [
        "checking_job.cc",
        "page_pattern.h",
    ],
    deps = ["//common/base:headers"],
)

[
    sh_test(
        name = name,
        srcs = ["job_test.py"],
        args = [cases],
        data = [
            ":checking_job",
            "//tests/support",
        ],
        tags = tags,
    )
    for name, cases, tags in [
        # On a machine that is busy already, its 64 jobs can miss their time limit for connecting.
        ("job_crowd_test", "CrowdTest", ["exclusive", "full"]),
        ("job_fault_test", "FaultTest", []),
    ]
]

sh_test(
    name = "lossy_link_test",
    size = "large",
    srcs = ["lossy_link_test.sh"],
    data = [
        ":fault_schedule_test",
        "//tools:vm-run",
    ],
    tags = [
        "full",
        "vm",
    ],
)
