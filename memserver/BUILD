cc_library(
    name = "ledger",
    srcs = [
        "arena.cc",
        "ledger.cc",
        "slab_pool.cc",
    ],
    hdrs = [
        "arena.h",
        "ledger.h",
        "slab_pool.h",
    ],
    deps = [
        "//common",
        "//common:memory_limit",
        "//common:progress",
        "//common:read_file",
        "//common:size",
        "//fabric:interface",
        "//fabric/link",
        "//fabric/wire",
    ],
)

cc_library(
    name = "server",
    srcs = [
        "link.cc",
        "listener.cc",
        "peer.cc",
        "peer_admission.cc",
        "server.cc",
    ],
    hdrs = [
        "link.h",
        "listener.h",
        "peer.h",
        "server.h",
    ],
    deps = [
        ":ledger",
        "//common:number",
        "//common:size",
        "//fabric/link",
    ],
)

cc_binary(
    name = "memserver",
    srcs = [
        "main.cc",
        "metrics.cc",
        "metrics.h",
        "settings.cc",
        "settings.h",
        "shutdown.cc",
        "shutdown.h",
    ],
    # Programs and tests run it; nothing links it.
    visibility = ["//visibility:public"],
    deps = [
        ":server",
        "//common:flags",
        "//common:metrics_endpoint",
        "//common:version",
        "//fabric",
        "//fabric:membership",
    ],
)

cc_test(
    name = "memserver_test",
    srcs = [
        "command_test.cc",
        "limits_test.cc",
    ],
    copts = ["-O0"],
    deps = [
        ":server",
        "//fabric/tests:harness",
    ],
)

cc_library(
    name = "server_fuzzer",
    testonly = True,
    srcs = ["server_fuzzer.cc"],
    copts = ["-O0"],
    linkstatic = True,
    visibility = ["//fabric/fuzz:__pkg__"],
    deps = [
        ":server",
        "//fabric/fuzz:input",
    ],
)
