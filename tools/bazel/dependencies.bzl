"""The libraries that farheap and its tests use. Bazel looks for each only when a target needs it."""

load(":jemalloc.bzl", "jemalloc")
load(":system_library.bzl", "system_library")

# As pkg-config names them.
_SYSTEM_LIBRARIES = [
    "catch2",
    "fmt",
    "fuse3",
    "libbpf",
    "libcurl",
    "libfabric",
    "libgcrypt",
    "libibverbs",
    "libisal",
    "librdmacm",
    "libsodium",
    "libsystemd",
    "nlohmann_json",
]

def dependencies(name = None):
    """Declares a repository for each."""
    jemalloc(name = "jemalloc")
    for library in _SYSTEM_LIBRARIES:
        system_library(name = library, module = library)
