cc_library(
    name = "link",
    srcs = [
        "huge_mapping.cc",
        "poller.cc",
        "socket.cc",
        "stream_channel.cc",
        "verbs.cc",
        "verbs_channel.cc",
        "verbs_setup.cc",
    ],
    hdrs = [
        "channel.h",
        "fifo.h",
        "huge_mapping.h",
        "poller.h",
        "socket.h",
        "stream_channel.h",
        "verbs.h",
        "verbs_channel.h",
        "verbs_setup.h",
    ],
    linkopts = [
        "-libverbs",
        "-lrdmacm",
        "-pthread",
    ],
    visibility = [
        "//fabric:__subpackages__",
        "//memserver:__pkg__",
    ],
    deps = [
        "//common",
        "//fabric:interface",
        "//fabric/wire",
    ],
)
