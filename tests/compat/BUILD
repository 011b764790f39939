load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

package(default_testonly = True)

# The cases in limits/ pass natively and show what farheap cannot do; see docs/reference/compatibility.md.
CASES = [source[:-2] for source in glob(["**/*.c"])]

[cc_binary(
    name = "bin/" + case,
    srcs = [
        case + ".c",
        "check.h",
        "ring.h",
    ],
    copts = ["-iquotetests/compat"],
    linkopts = ["-pthread"],
) for case in CASES]

# These cases need the dynamic loader, or the preload.
STATIC_CASES = [case for case in CASES if not case.startswith("limits/") and case not in [
    "ignored_signal_interrupts_nothing",  # A thread that the pager holds keeps the signal from being dropped.
    "libc_handle_reaches_wrappers",
    "moved_small_mappings_are_evicted",  # Without the preload they are too small to be paged.
    "openat2_is_screened",
    "reservation_starts_no_thread",  # A static command gets its agent at its start.
    "code_written_through_proc",  # Without the preload it is not paged.
    "patched_libc_hears_of_unmaps",
    "wrapped_clock_allocates",
    "wrapper_over_libc_malloc",
]]

[genrule(
    name = "link_" + case,
    srcs = [
        case + ".c",
        "check.h",
        "ring.h",
    ],
    outs = ["static/" + case],
    # The linker warns of dlopen in a static program.
    cmd = "gcc -O2 -static -pthread -Wl,--no-warnings $(location %s.c) -o $@" % case,
    tags = ["manual"],
) for case in STATIC_CASES]

sh_test(
    name = "static_test",
    size = "large",
    srcs = ["run"],
    args = ["--static"],
    data = ["static/" + case for case in STATIC_CASES] + ["//tests/support"],
    tags = ["full"],
)

filegroup(
    name = "cases",
    srcs = ["run"] + ["bin/" + case for case in CASES],
    visibility = ["//tests:__subpackages__"],
)

sh_test(
    name = "private_server_test",
    srcs = ["run"],
    args = ["--mib=32"],
    data = [
        ":cases",
        "//tests/support",
    ],
)

# Where the pager also looks for memory itself, as root's does, it fills ahead by other rules.
sh_test(
    name = "preload_only_test",
    srcs = ["run"],
    args = ["--mib=16", "--flag=--preload-only", "--only"] + [
        "guard_page_beside_first_touch",
        "moved_small_mappings_are_evicted",
        "own_userfaultfd_beside_heap",
        "own_userfaultfd_keeps_its_pages",
    ],
    data = [
        ":cases",
        "//tests/support",
    ],
)

sh_test(
    name = "limits_test",
    srcs = ["run"],
    args = ["--mib=16", "--limits"],
    data = [
        ":cases",
        "//tests/support",
    ],
)

[sh_test(
    name = name,
    size = "large",
    srcs = ["//tests/support:over"],
    args = [transport, "1G", "tests/compat/run", "--mib=%d" % mib],
    data = [
        ":cases",
        "//tests/support",
    ],
    tags = tags,
) for name, transport, mib, tags in [
    ("tcp_test", "tcp", 16, []),
    ("large_shm_test", "shm", 64, ["full"]),
    ("large_tcp_test", "tcp", 64, ["full"]),
    ("rdma_test", "rdma", 16, ["full", "rdma"]),
]]

# What these cases meet differs from one kernel to the next.
KERNEL_CASES = [
    "failed_mmap_keeps_data",
    "growth_over_unmapped_pages_is_zero",
    "guard_ends_with_its_block",
    "guard_page_beside_first_touch",
    "guard_replaces_cold_pages",
    "inline_advice_on_cold_pages",
    "mremap_dontunmap",
    "mremap_shrinks_while_moving",
    "pinned_page_in_huge_page",
    "process_madvise_wipes_on_fork",
    "realloc_grows_cold_blocks",
    "realloc_survives_failed_mremap",
    "sealed_mapping_keeps_data",
]

sh_test(
    name = "kernel_test",
    srcs = ["run"],
    args = ["--mib=16", "--only"] + KERNEL_CASES,
    data = [
        ":cases",
        "//tests/support",
    ],
    tags = ["kernel"],
)

sh_test(
    name = "static_kernel_test",
    srcs = ["run"],
    args = ["--static", "--wait-in-churn", "--mib=16", "--only"] + KERNEL_CASES,
    data = ["static/" + case for case in KERNEL_CASES] + ["//tests/support"],
    tags = ["full", "kernel", "two-processors"],
)

filegroup(
    name = "headers",
    srcs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
)
