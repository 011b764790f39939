load("//tools:rules.bzl", "folder_library")

# Linked into applications, so it needs nothing of libstdc++ at run time.
folder_library(
    name = "protocol",
    copts = [
        "-fno-exceptions",
        "-fno-stack-protector",
    ],
    deps = [
        "//common/arch",
        "//common/base:headers",
    ],
)
