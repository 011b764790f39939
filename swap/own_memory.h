#pragma once

#include <cstdint>

#include "common/base/result.h"

namespace farheap::swap {

// The kernel frees memory by writing to the daemon. So the daemon must never wait for memory, or be killed
// for it.

// Call first. Threads then get small stacks and share one heap, which never shrinks.
void PrepareHeap();
// The processes that it starts inherit this.
Status HideFromOomKiller();
// Takes all the memory that a volume of this size will ever need, and locks it.
Status LockMemory(uint64_t pages);
// Keeps this thread, and those that it starts, from waiting for the swap that they serve.
Status BecomeFlusher();
// A real-time thread may use some of the kernel's reserve of memory, which its sockets need when that is
// short. The threads that it starts inherit this, and need it to mend a broken link.
Status BecomeRealTime();

}  // namespace farheap::swap
