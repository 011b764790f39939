#pragma once

#include <atomic>

#include "allocator/include/farheap.h"
#include "allocator/runtime/job.h"

namespace farheap {

extern constinit std::atomic<bool> library_started;

// Finds or starts the job and attaches. Returns 0 or an errno value, EALREADY if that has been done.
int StartLibrary(const far_settings* settings, Reason& reason);

}  // namespace farheap
