package(default_visibility = ["//tests:__subpackages__"])

exports_files(["preload.sh"])

cc_binary(
    name = "far_vector",
    srcs = ["far_vector.cc"],
    deps = ["//allocator:api"],
)
