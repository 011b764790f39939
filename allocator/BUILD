load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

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
    "heap/jemalloc/state_hooks.c",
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

cc_binary(
    name = "injected_agent",
    srcs = ["injected/main.cc"],
    copts = COPTS + [
        "-fno-builtin",
        "-fno-stack-protector",
        "-fno-tree-loop-distribute-patterns",
    ],
    features = ["-supports_start_end_lib"],
    linkopts = [
        "-fuse-ld=bfd",
        "-nostdlib",
        "-Wl,--no-dynamic-linker,--as-needed,--strip-all,--entry=farheap_injected_main",
    ],
    deps = [":agent"],
)

# The pager carries that program as an array, so the two are always of the same release.
genrule(
    name = "injected_agent_bytes",
    srcs = [":injected_agent"],
    outs = ["injected_agent_bytes.cc"],
    cmd = """
        if readelf --dynamic $< | grep NEEDED; then echo "the injected agent must need no library" >&2; exit 1; fi
        {
          echo 'extern const unsigned char farheap_injected_agent[] __attribute__((aligned(8))) = {'
          od -An -v -tu1 $< | sed -E 's/[0-9]+/&,/g'
          echo '};'
        } >$@
    """,
    visibility = ["//pager:__subpackages__"],
)

cc_library(
    name = "runtime",
    srcs = glob(["runtime/*.cc"]),
    hdrs = glob(["runtime/*.h"]),
    copts = COPTS,
    deps = [":agent"],
)

cc_library(
    name = "jemalloc_hooks",
    hdrs = ["heap/jemalloc/state_hooks.h"],
    textual_hdrs = ["heap/jemalloc/tsd_tls.h"],
    visibility = ["//visibility:public"],
)

cc_library(
    name = "heap",
    srcs = glob(["heap/*.cc"]),
    hdrs = glob(["heap/*.h"]),
    copts = COPTS,
    linkstatic = True,
    alwayslink = True,
    deps = [
        ":jemalloc_hooks",
        ":runtime",
        "@jemalloc",
    ],
)

cc_binary(
    name = "libfarheap_preload.so",
    srcs = ["preload_stub.cc"],
    copts = COPTS + ["-fno-stack-protector"],
    features = ["-supports_start_end_lib"],
    linkopts = [
        "-fuse-ld=bfd",
        "-nostdlib",
        "-Wl,--as-needed,-soname,libfarheap_preload.so,-z,noseparate-code",
        "-Wl,--auxiliary=$$ORIGIN/libfarheap_glibc.so",
    ],
    linkshared = True,
    visibility = ["//:__pkg__"],
    deps = ["//common/arch"],
)

cc_binary(
    name = "libfarheap_glibc.so",
    srcs = glob([
        "preload/**/*.cc",
        "preload/**/*.h",
    ]),
    copts = COPTS,
    linkopts = LINKOPTS + [
        "-Wl,-soname,libfarheap_glibc.so",
        "-Wl,--entry=farheap_attach_thread",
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
