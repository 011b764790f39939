USERS = [
    "//filesystem:__subpackages__",
    "//pager:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
]

cc_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = ["settings.h"],
    visibility = USERS,
    deps = [
        "//common",
        "//fabric",
    ],
)

cc_library(
    name = "store_flags",
    srcs = ["store_flags.cc"],
    hdrs = ["store_flags.h"],
    visibility = USERS,
    deps = [
        ":settings",
        "//common:flags",
        "//common:number",
        "//common:text",
        "//fabric:url",
    ],
)

cc_library(
    name = "placement",
    srcs = ["placement.cc"],
    hdrs = ["placement.h"],
    visibility = ["//tests/cluster:__pkg__"],
)

# What is done to one page's bytes.
cc_library(
    name = "codec",
    srcs = [
        "checksum.cc",
        "coder.cc",
        "piece_search.cc",
        "sealer.cc",
    ],
    hdrs = [
        "bitmap.h",
        "checksum.h",
        "coder.h",
        "piece_search.h",
        "sealer.h",
    ],
    linkopts = [
        "-lisal",
        "-lsodium",
        "-lxxhash",
    ],
    deps = [":settings"],
)

cc_library(
    name = "cluster",
    srcs = [
        "cluster.cc",
        "membership.cc",
        "server.cc",
        "worker.cc",
    ],
    hdrs = [
        "cluster.h",
        "membership.h",
        "server.h",
        "worker.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        ":settings",
        "//common:number",
        "//fabric",
        "//fabric:membership",
    ],
)

cc_library(
    name = "client",
    srcs = [
        "extent.h",
        "ledger.h",
        "mover.cc",
        "mover.h",
        "overflow.cc",
        "overflow.h",
        "reader.cc",
        "reader.h",
        "slab_supply.cc",
        "slab_supply.h",
        "slot_table.h",
        "space.cc",
        "space.h",
        "spill_file.cc",
        "spill_file.h",
        "store.cc",
        "writer.cc",
        "writer.h",
    ],
    hdrs = ["store.h"],
    visibility = USERS,
    deps = [
        ":cluster",
        ":codec",
        ":placement",
        ":settings",
        ":store_flags",
        "//common:text",
    ],
)

cc_test(
    name = "codec_test",
    srcs = ["codec_test.cc"],
    copts = ["-O0"],
    tags = ["sanitize"],
    deps = [
        ":codec",
        "//tests:catch_main",
    ],
)
