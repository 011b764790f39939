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
