load("@rules_cc//cc:defs.bzl", "cc_library")

# The hook runs in the kernel, so it is compiled for BPF and linked in as an array of bytes.
genrule(
    name = "hook_object",
    srcs = [
        "hook.bpf.c",
        "hook_memory.h",
    ],
    outs = ["hook_object.c"],
    cmd = """
        clang -target bpf -O2 -Wall $(WERROR) -I. $$(pkg-config --cflags libbpf) \
            -idirafter /usr/include/$$(g++ -print-multiarch) \
            -c $(location hook.bpf.c) -o $@.o
        {
            echo 'const unsigned char farheap_hook_object[] = {'
            od -An -v -tu1 $@.o | sed -E 's/([0-9]+)/\\1,/g'
            echo '};'
            echo 'const unsigned long farheap_hook_object_size = sizeof farheap_hook_object;'
        } >$@
        rm $@.o
    """,
)

cc_library(
    name = "hits",
    srcs = [
        "bpf_hook.cc",
        "hit_reader.cc",
        "page_idle.cc",
        ":hook_object",
    ],
    hdrs = [
        "hit_reader.h",
        "hook_memory.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//common/arch",
        "//common/os",
        "//pager/policy",
        "@libbpf//:on_demand",
    ],
)
