cc_library(
    name = "policy",
    srcs = [
        "eviction_policy.cc",
        "miss_curve.cc",
        "neighbourhood.cc",
        "prefetcher.cc",
        "streams.cc",
    ],
    hdrs = [
        "eviction_policy.h",
        "headroom.h",
        "heat.h",
        "miss_curve.h",
        "neighbourhood.h",
        "odds.h",
        "page_key.h",
        "prefetcher.h",
        "streams.h",
        "write_guess.h",
    ],
    visibility = [
        "//pager:__subpackages__",
        "//tools/simulate:__pkg__",
    ],
)

# How well the policy does on whole traces is tested in //tools/simulate.
cc_test(
    name = "policy_test",
    size = "small",
    srcs = ["policy_test.cc"],
    tags = ["sanitize"],
    deps = [
        ":policy",
        "//tests:catch_main",
    ],
)
