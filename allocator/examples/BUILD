load("@rules_cc//cc:defs.bzl", "cc_binary")

package(default_visibility = ["//tests:__subpackages__"])

exports_files([
    "far_numpy.py",
    "preload.sh",
])

cc_binary(
    name = "far_vector",
    srcs = ["far_vector.cc"],
    deps = ["//allocator:api"],
)
