# Names and nodes. No system call but the clock.
cc_library(
    name = "tree",
    srcs = [
        "directory.cc",
        "node.cc",
        "page_map.cc",
        "tree.cc",
    ],
    hdrs = [
        "directory.h",
        "node.h",
        "page_map.h",
        "tree.h",
    ],
    visibility = ["//filesystem/tests:__pkg__"],
    deps = [
        "//client",
        "//common",
        "//common:range_map",
    ],
)

cc_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = ["settings.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        "//client:store_flags",
        "//common:flags",
        "//common:size",
        "//common:text",
    ],
)

# The files' data in the store. Knows nothing of FUSE.
cc_library(
    name = "volume",
    srcs = [
        "changes.cc",
        "reads.cc",
        "room.cc",
        "volume.cc",
    ],
    hdrs = [
        "changes.h",
        "reads.h",
        "room.h",
        "volume.h",
    ],
    visibility = ["//filesystem/tests:__pkg__"],
    deps = [
        ":settings",
        ":tree",
        "//client",
        "//common:json",
    ],
)

cc_library(
    name = "session",
    srcs = [
        "attribute_operations.cc",
        "cache_flusher.cc",
        "file_operations.cc",
        "name_operations.cc",
        "protocol_gaps.cc",
        "protocol_gaps.h",
        "session.cc",
    ],
    hdrs = [
        "cache_flusher.h",
        "operations.h",
        "session.h",
    ],
    linkopts = [
        "-lfuse3",
        "-pthread",
    ],
    deps = [
        ":volume",
        "//common:text",
    ],
)

cc_library(
    name = "filesystem",
    srcs = [
        "daemon.cc",
        "mount_point.cc",
        "watchdog.cc",
        "watchdog.h",
    ],
    hdrs = [
        "daemon.h",
        "mount_point.h",
    ],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":session",
        ":settings",
        "//common:control",
        "//common:text",
    ],
)
