#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <cstddef>

namespace farheap {

// process_vm_writev, which pins the pages that it writes. Where the kernel does not show pins, the pager is
// told to leave those addresses alone meanwhile. Returns what the system call does.
long WriteToProcess(pid_t pid, const iovec* local, size_t local_count, const iovec* remote,
                    size_t remote_count, unsigned long flags);

}  // namespace farheap
