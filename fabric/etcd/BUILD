cc_library(
    name = "etcd",
    srcs = [
        "client.cc",
        "http_response.cc",
        "reply.cc",
    ],
    hdrs = [
        "client.h",
        "http_response.h",
        "reply.h",
    ],
    linkopts = ["-lsodium"],
    visibility = ["//fabric:__subpackages__"],
    deps = [
        "//common",
        "//common:text",
        "//fabric:url",
        "//fabric/link",
    ],
)
