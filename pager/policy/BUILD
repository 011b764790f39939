cc_library(
    name = "policy",
    srcs = [
        "eviction_policy.cc",
        "miss_curve.cc",
        "prefetcher.cc",
    ],
    hdrs = [
        "eviction_policy.h",
        "miss_curve.h",
        "page_key.h",
        "prefetcher.h",
    ],
    visibility = [
        "//pager:__subpackages__",
        "//tools/simulate:__pkg__",
    ],
)
