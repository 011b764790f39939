# All of this runs inside other people's programs, so it uses neither libstdc++ nor libm.
COPTS = [
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-threadsafe-statics",
]

LINKOPTS = [
    # gold gives hidden thread-local variables the wrong offset.
    "-fuse-ld=bfd",
    "-Wl,-z,defs,-z,nodelete,-Bsymbolic-functions,--as-needed",
    "-Wl,--exclude-libs,ALL",
]

exports_files([
    "include/farheap.h",
    "include/farheap.hpp",
])

cc_library(
    name = "agent",
    srcs = glob(["agent/*.cc"]),
    hdrs = glob(["agent/*.h"]),
    # The agent has no thread-local storage for a canary, and calls nothing in libc.
    copts = COPTS + [
        "-fno-stack-protector",
        "-fno-tree-loop-distribute-patterns",
    ],
    visibility = [
        "//pager/testing:__pkg__",
        "//tests/paging:__pkg__",
    ],
    deps = ["//pager/protocol"],
)

cc_library(
    name = "runtime",
    srcs = glob(["runtime/*.cc"]),
    hdrs = glob(["runtime/*.h"]),
    copts = COPTS,
    deps = [":agent"],
)

cc_binary(
    name = "detach_tls",
    srcs = [
        "heap/prepare/detach_tls.cc",
        "heap/thread_state_layout.h",
    ],
    # Bazel builds a tool without the flags in .bazelrc.
    copts = ["-std=c++20"],
)

genrule(
    name = "jemalloc",
    outs = ["jemalloc.pic.o"],
    cmd = "$(location heap/prepare/rename_jemalloc.sh) $(location :detach_tls) $@",
    tools = [
        "heap/prepare/rename_jemalloc.sh",
        ":detach_tls",
    ],
)

cc_library(
    name = "heap",
    srcs = glob(["heap/*.cc"]) + [
        "heap/thread_state_stubs.S",
        ":jemalloc",
    ],
    hdrs = glob(["heap/*.h"]),
    copts = COPTS,
    linkstatic = True,
    alwayslink = True,
    deps = [":runtime"],
)

cc_binary(
    name = "libfarheap_preload.so",
    srcs = glob([
        "preload/*.cc",
        "preload/*.h",
    ]),
    copts = COPTS,
    linkopts = LINKOPTS + [
        "-Wl,-soname,libfarheap_preload.so",
        # The preload changes its own bindings, which must therefore have been made.
        "-Wl,-z,now",
        "-Wl,--version-script=$(location preload/exports.lds)",
    ],
    features = ["-supports_start_end_lib"],
    linkshared = True,
    visibility = ["//:__pkg__"],
    deps = [
        "preload/exports.lds",
        ":heap",
    ],
)

cc_binary(
    name = "libfarheap.so",
    srcs = glob([
        "library/*.cc",
        "library/*.h",
    ]) + ["include/farheap.h"],
    copts = COPTS,
    linkopts = LINKOPTS + [
        "-Wl,-soname,libfarheap.so.0",
        "-Wl,--version-script=$(location library/exports.lds)",
    ],
    features = ["-supports_start_end_lib"],
    linkshared = True,
    visibility = ["//:__pkg__"],
    deps = [
        "library/exports.lds",
        ":heap",
    ],
)

# For programs in this tree that link the library as a user would. They find it by LD_LIBRARY_PATH.
cc_library(
    name = "api",
    srcs = [":libfarheap.so"],
    hdrs = glob(["include/*"]),
    includes = ["include"],
    visibility = [
        ":__subpackages__",
        "//tests:__subpackages__",
    ],
)
