load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "codec",
    deps = [
        "//client:settings",
        "//common/arch",
        "@libgcrypt//:on_demand",
        "@libisal//:on_demand",
    ],
)

unit_test(
    name = "codec_test",
    tags = ["sanitize"],
    deps = [":codec"],
)
