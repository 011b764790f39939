package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

# Put this in the data of a test of whole programs. It brings the staged product with it.
filegroup(
    name = "support",
    srcs = [
        "harness.py",
        "harness.sh",
    ],
    data = ["//:dist"],
)
