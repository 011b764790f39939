#pragma once

#include <linux/filter.h>

#include <span>

#include "pager/protocol/system_calls.h"

namespace farheap {

// Whether the seccomp filter would kill, or signal, a process for this call, or for one of these.
bool KillsFor(const sock_fprog& filter, uint32_t call);
bool KillsForAny(const sock_fprog& filter, std::span<const SystemCall> calls);

// The same for madvise with this advice.
bool KillsForAdvice(const sock_fprog& filter, uint32_t advice);

// Whether it can end one thread alone, which an agent would outlive.
bool KillsThreads(const sock_fprog& filter);

}  // namespace farheap
