load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_shell//shell:sh_binary.bzl", "sh_binary")

package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

exports_files(["over"])

sh_binary(
    name = "allow_skip",
    testonly = False,
    srcs = ["allow_skip.sh"],
)

# Put this in the data of a test of whole programs. It brings the staged product with it.
filegroup(
    name = "support",
    srcs = [
        "harness.py",
        "harness.sh",
        "over",
        "running.py",
    ],
    data = ["//:dist"],
)

cc_library(
    name = "cc",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = ["-O0"],
    data = ["//memserver"],
    deps = ["//fabric/session"],
)
