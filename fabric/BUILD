USERS = [
    "//client:__subpackages__",
    "//fabric:__subpackages__",
    "//memserver:__pkg__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
]

cc_library(
    name = "url",
    srcs = [
        "address.cc",
        "url.cc",
    ],
    hdrs = [
        "address.h",
        "url.h",
    ],
    visibility = USERS,
    deps = ["//common"],
)

cc_library(
    name = "key",
    srcs = ["key.cc"],
    hdrs = ["key.h"],
    linkopts = ["-lsodium"],
    visibility = USERS,
    deps = ["//common"],
)

cc_library(
    name = "interface",
    hdrs = [
        "connection.h",
        "options.h",
    ],
    visibility = USERS,
    deps = [
        ":key",
        ":url",
    ],
)

cc_library(
    name = "fabric",
    srcs = [
        "admin.cc",
        "connect.cc",
        "dial.cc",
        "private_server.cc",
        "session.cc",
    ],
    hdrs = [
        "admin.h",
        "dial.h",
        "private_server.h",
        "session.h",
    ],
    visibility = USERS,
    deps = [
        ":interface",
        "//fabric/link",
        "//fabric/transport",
        "//fabric/wire",
    ],
)

cc_library(
    name = "membership",
    srcs = ["membership.cc"],
    hdrs = ["membership.h"],
    visibility = USERS,
    deps = [
        ":url",
        "//fabric/etcd",
        "//fabric/link",
    ],
)

cc_test(
    name = "fabric_test",
    srcs = ["//fabric/tests:suite"],
    copts = ["-O0"],
    tags = [
        "rdma",
        "sanitize",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = ["//fabric/tests:harness"],
)

[cc_test(
    name = name,
    srcs = srcs,
    copts = ["-O0"],
    tags = tags,
    deps = [
        ":membership",
        "//fabric/tests:harness",
    ],
) for name, srcs, tags in [
    (
        "setup_test",
        [
            "key_test.cc",
            "private_server_test.cc",
            "url_test.cc",
        ],
        [],
    ),
    (
        "membership_test",
        ["membership_test.cc"],
        [],
    ),
    (
        "traffic_class_test",
        ["traffic_class_test.cc"],
        ["rdma"],
    ),
]]
