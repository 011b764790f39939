load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "codec",
    linkopts = [
        "-lisal",
        "-lgcrypt",
    ],
    deps = [
        "//client:interface",
        "//common/arch",
    ],
)

unit_test(
    name = "codec_test",
    tags = ["sanitize"],
    deps = [":codec"],
)
