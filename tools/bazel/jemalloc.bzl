"""jemalloc, built from its release archive under names that clash with no other copy of it."""

# tools/lib/setup.sh reads these two lines.
_SHA256 = "2db82d1e7119df3e71b7640219b6dfe84789bc0537983c3b7ac4f7189aecfeaa"
_IN_DEBIAN = "pool/main/j/jemalloc/jemalloc_5.3.0.orig.tar.bz2"

_URLS = [
    "https://github.com/jemalloc/jemalloc/releases/download/5.3.0/jemalloc-5.3.0.tar.bz2",
    "https://deb.debian.org/debian/" + _IN_DEBIAN,
]

_OPTIONS = [
    # With a prefix, it also ignores MALLOC_CONF, which is meant for the program's own jemalloc.
    "--with-jemalloc-prefix=farheap_je_",
    "--disable-cxx",
    # Otherwise these would be those of the machine that builds it.
    "--with-lg-page=12",
    "--with-lg-hugepage=21",
    "--with-lg-vaddr=48",
]

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

# allocator/heap defines what it calls in place of these.
REPLACED = ["madvise", "mmap", "munmap", "pthread_atfork", "sched_yield", "syscall"]

cc_library(
    name = "jemalloc",
    srcs = glob(["src/*.c", "include/**/*.h"], exclude = ["src/zone.c"]) + ["@farheap//allocator:heap/jemalloc/state_hooks.c"],
    copts = ["-std=gnu11", "-O3", "-funroll-loops", "-fvisibility=hidden", "-w"],
    includes = ["include"],
    linkstatic = True,
    local_defines = ["_GNU_SOURCE", "JEMALLOC_NO_PRIVATE_NAMESPACE"] + ["%s=farheap_je_%s" % (name, name) for name in REPLACED] + [
        # It starts at its first use instead, which spares every command that never allocates.
        "constructor=unused",
    ],
    visibility = ["//visibility:public"],
    deps = ["@farheap//allocator:jemalloc_hooks"],
)
"""

def _jemalloc(ctx):
    ctx.download(_URLS, "source.tar.bz2", sha256 = _SHA256)

    # Debian 13's Bazel crashes when it unpacks an archive itself.
    for command in [["tar", "--no-same-owner", "--strip-components=1", "-xjf", "source.tar.bz2"], ["./configure"] + _OPTIONS]:
        result = ctx.execute(command, timeout = 3600)
        if result.return_code != 0:
            fail("cannot build jemalloc: " + result.stderr)
    ctx.file("include/jemalloc/internal/tsd_tls.h", '#include "allocator/heap/jemalloc/tsd_tls.h"\n')
    ctx.file("BUILD", _BUILD)

jemalloc = repository_rule(_jemalloc)
