#pragma once

#include <string>

namespace farheap {

inline constexpr char kSwapDanger[] =
    "swap is on, and this kernel can move the wrong page when it meets one in swap; keep the job out of swap "
    "(systemd-run --scope -p MemorySwapMax=0), or use Linux 6.12.43 or a later 6.12, or 6.17 or later";

// Whether UFFDIO_MOVE on this release may crash the kernel or move the wrong page when it meets one in swap.
bool MovesSwappedPagesWrongly(const std::string& release);
bool RunningKernelMovesSwappedPagesWrongly();

// False if the host has no swap, or if the process's cgroup has none and may use none. `root` is put before
// every path.
bool MayHaveSwappedPages(const std::string& root, const std::string& pid);

}  // namespace farheap
