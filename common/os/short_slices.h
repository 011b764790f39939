#pragma once

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace farheap {

// Has the kernel run this thread soon after it wakes, in return for shorter turns. Any user may ask for that.
// Linux before 6.12 ignores it.
inline void AskForShortSlices() {
  // The kernel's struct sched_attr, which Debian 12's C library lacks.
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_ns, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER)
    return;
  attributes.slice_ns = 200'000;
  attributes.flags =
      1;  // SCHED_FLAG_RESET_ON_FORK, so that threads which it starts later keep the usual slice.
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace farheap
