load("//tools:rules.bzl", "folder_library", "unit_test")

folder_library(
    name = "text",
    deps = [
        "//common/base",
        "@nlohmann_json//:headers",
    ],
)

unit_test(
    name = "flags_test",
    deps = [
        ":text",
        "//common/os",
    ],
)

unit_test(
    name = "progress_test",
    deps = [
        ":text",
        "//common/os",
    ],
)

unit_test(
    name = "values_test",
    deps = [
        ":text",
        "//common/os",
    ],
)
