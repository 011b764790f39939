# The product as it is installed. Its parts find each other by their own paths, so they are copies.
genrule(
    name = "dist",
    srcs = [
        "//allocator:include/farheap.h",
        "//allocator:include/farheap.hpp",
        "//allocator:libfarheap.so",
        "//allocator:libfarheap_glibc.so",
        "//allocator:libfarheap_preload.so",
        "//memserver",
        "//pager/daemon:farheap-pager",
        "//cli:farheap",
    ],
    outs = [
        "dist/bin/farheap",
        "dist/bin/memserver",
        "dist/include/farheap.h",
        "dist/include/farheap.hpp",
        "dist/lib/libfarheap.so",
        "dist/lib/libfarheap.so.0",
        "dist/lib/libfarheap_glibc.so",
        "dist/lib/libfarheap_preload.so",
        "dist/libexec/farheap/farheap-pager",
    ],
    cmd = """
        dist=$(RULEDIR)/dist
        cp $(location //cli:farheap) $(location //memserver) $$dist/bin/
        cp $(location //allocator:include/farheap.h) $(location //allocator:include/farheap.hpp) $$dist/include/
        cp $(location //allocator:libfarheap.so) $(location //allocator:libfarheap_preload.so) $$dist/lib/
        cp $(location //allocator:libfarheap_glibc.so) $$dist/lib/
        cp $(location //allocator:libfarheap.so) $$dist/lib/libfarheap.so.0
        cp $(location //pager/daemon:farheap-pager) $$dist/libexec/farheap/
    """,
    visibility = ["//visibility:public"],
)
