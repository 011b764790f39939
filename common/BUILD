package(default_visibility = ["//visibility:public"])

cc_library(
    name = "page",
    hdrs = ["page.h"],
)

cc_library(
    name = "common",
    srcs = [
        "log.cc",
        "mapping.cc",
        "result.cc",
    ],
    hdrs = [
        "clock.h",
        "fd.h",
        "log.h",
        "mapping.h",
        "result.h",
    ],
    deps = [":page"],
)
