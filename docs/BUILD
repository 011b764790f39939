# The tests of the command line check that the reference has every flag, key and metric.
exports_files(
    ["reference.md"],
    visibility = ["//tests/cli:__pkg__"],
)
