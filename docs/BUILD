# For the tests that compare the manual with the product.
filegroup(
    name = "manual",
    srcs = glob([
        "**/*.md",
        "**/*.svg",
    ]),
    visibility = ["//visibility:public"],
)
