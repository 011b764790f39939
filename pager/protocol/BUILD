# Linked into applications, so it needs nothing of libstdc++ at run time.
cc_library(
    name = "protocol",
    srcs = [
        "handshake.cc",
        "launch.cc",
        "ticket.cc",
    ],
    hdrs = glob(["*.h"]),
    copts = [
        "-fno-exceptions",
        "-fno-stack-protector",
    ],
    visibility = [
        "//allocator:__subpackages__",
        "//pager:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//common:page",
        "//common:range_map",
        "//common:raw_syscall",
    ],
)
