cc_library(
    name = "harness",
    testonly = True,
    srcs = [
        "driver.cc",
        "process.cc",
    ],
    hdrs = [
        "driver.h",
        "process.h",
        "suite.h",
    ],
    copts = ["-O0"],
    data = ["//memserver"],
    visibility = [
        "//fabric:__subpackages__",
        "//memserver:__pkg__",
    ],
    deps = [
        "//common:read_file",
        "//fabric",
        "//tests:catch_main",
    ],
)

# The one suite that every transport must pass, against real memservers.
filegroup(
    name = "suite",
    srcs = [
        "access_test.cc",
        "lending_test.cc",
        "resume_test.cc",
        "transfer_test.cc",
    ],
    visibility = ["//fabric:__pkg__"],
)
