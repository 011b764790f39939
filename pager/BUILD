cc_library(
    name = "kernel_support",
    srcs = [
        "filter_probe.cc",
        "filter_probe.h",
        "kernel_support.cc",
    ],
    hdrs = ["kernel_support.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//common",
        "//pager/protocol",
    ],
)

cc_library(
    name = "page_table",
    srcs = [
        "first_touch.cc",
        "page_table.cc",
        "userfault.cc",
    ],
    hdrs = [
        "first_touch.h",
        "page_table.h",
        "userfault.h",
    ],
    deps = [
        "//client",
        "//pager/policy",
        "//pager/protocol",
    ],
)

cc_library(
    name = "engine",
    srcs = [
        "agent_link.cc",
        "copy_crew.cc",
        "engine.cc",
        "evictor.cc",
        "faults.cc",
        "fetcher.cc",
        "kill_on_close.cc",
        "layout.cc",
        "ledger.cc",
        "orders.cc",
        "parking.cc",
        "poller.cc",
        "process_scan.cc",
        "reception.cc",
        "requests.cc",
        "space.cc",
        "statistics.cc",
        "transfers.cc",
    ],
    hdrs = [
        "agent_link.h",
        "copy_crew.h",
        "engine.h",
        "evictor.h",
        "faults.h",
        "fetcher.h",
        "fingerprint.h",
        "kill_on_close.h",
        "layout.h",
        "ledger.h",
        "orders.h",
        "parking.h",
        "poller.h",
        "process_scan.h",
        "reception.h",
        "requests.h",
        "space.h",
        "statistics.h",
        "transfers.h",
    ],
    linkopts = ["-pthread"],
    visibility = ["//tests/paging:__pkg__"],
    deps = [
        ":kernel_support",
        ":page_table",
        "//common:read_file",
    ],
)

cc_library(
    name = "pager",
    srcs = [
        "doors.cc",
        "keeper.cc",
        "limits.cc",
        "pacer.cc",
        "pager.cc",
        "report.cc",
        "settings.cc",
    ],
    hdrs = [
        "doors.h",
        "keeper.h",
        "limits.h",
        "pacer.h",
        "pager.h",
        "report.h",
        "settings.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":engine",
        "//client:store_flags",
        "//common:control",
        "//common:flags",
        "//common:json",
        "//common:memory_limit",
        "//common:metrics_endpoint",
        "//common:size",
        "//common:text",
    ],
)

cc_test(
    name = "parts_test",
    srcs = ["parts_test.cc"],
    tags = ["sanitize"],
    deps = [
        ":engine",
        "//tests:catch_main",
    ],
)
