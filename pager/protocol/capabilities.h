#pragma once

#include <linux/capability.h>

#include "common/arch/raw_syscall.h"

namespace farheap {

// Whether the thread has any capability, or that cannot be found out. A `tid` of zero is the caller.
inline bool HasCapabilities(int tid = 0) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, tid};
  __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};
  return RawSyscall(SYS_capget, &header, sets) != 0 || (sets[0].permitted | sets[1].permitted) != 0;
}

// For the calling thread alone, and for good. Returns 0 or -errno. Sandboxes often forbid capset, so a thread
// that has nothing to give up does not call it.
inline long DropCapabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  return HasCapabilities() ? RawSyscall(SYS_capset, &header, none) : 0;
}

}  // namespace farheap
