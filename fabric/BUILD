USERS = ["//visibility:public"]

cc_library(
    name = "url",
    srcs = ["address.cc", "url.cc"],
    hdrs = ["address.h", "url.h"],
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
    name = "fabric",
    hdrs = ["admin.h", "connection.h", "options.h", "private_server.h"],
    visibility = USERS,
    deps = [":key", ":url"],
)

cc_library(
    name = "membership",
    hdrs = ["membership.h"],
    visibility = USERS,
    deps = [":url"],
)
