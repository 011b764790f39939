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

cc_test(
    name = "setup_test",
    srcs = [
        "key_test.cc",
        "private_server_test.cc",
        "url_test.cc",
    ],
    copts = ["-O0"],
    deps = ["//fabric/tests:harness"],
)

cc_test(
    name = "membership_test",
    srcs = ["membership_test.cc"],
    copts = ["-O0"],
    deps = [
        ":membership",
        "//fabric/tests:harness",
    ],
)

cc_binary(
    name = "traffic_class_cases",
    testonly = True,
    srcs = ["traffic_class_test.cc"],
    copts = ["-O0"],
    deps = ["//fabric/tests:harness"],
)

sh_test(
    name = "traffic_class_test",
    srcs = ["traffic_class_test.sh"],
    args = ["$(location :traffic_class_cases)"],
    data = [":traffic_class_cases"],
    tags = ["rdma"],
)
