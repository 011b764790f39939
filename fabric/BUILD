load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "fabric",
    deps = [
        "//common/arch",
        "//common/net",
        "@libsodium//:linked",
    ],
)

unit_test(
    name = "setup_test",
    srcs = [
        "key_test.cc",
        "url_test.cc",
    ],
    deps = ["//tests/support:cc"],
)
