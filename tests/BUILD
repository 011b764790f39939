cc_library(
    name = "catch_main",
    testonly = True,
    srcs = ["catch_main.cc"],
    copts = ["-O0"],
    linkstatic = True,
    visibility = ["//visibility:public"],
)
