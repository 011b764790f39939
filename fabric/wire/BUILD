cc_library(
    name = "wire",
    srcs = [
        "codec.cc",
        "handshake.cc",
    ],
    hdrs = [
        "codec.h",
        "handshake.h",
        "messages.h",
    ],
    linkopts = ["-lsodium"],
    visibility = [
        "//fabric:__subpackages__",
        "//memserver:__pkg__",
    ],
    deps = [
        "//common",
        "//fabric:key",
    ],
)

cc_test(
    name = "wire_test",
    srcs = ["wire_test.cc"],
    copts = ["-O0"],
    tags = ["sanitize"],
    deps = [
        ":wire",
        "//tests:catch_main",
    ],
)
