cc_library(
    name = "transport",
    srcs = [
        "shm_transport.cc",
        "tcp_transport.cc",
        "verbs_transport.cc",
    ],
    hdrs = [
        "transport.h",
        "watchdog.h",
    ],
    visibility = ["//fabric:__subpackages__"],
    deps = [
        "//common",
        "//fabric:interface",
        "//fabric/link",
    ],
)
