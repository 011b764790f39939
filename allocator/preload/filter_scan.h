#pragma once

#include <linux/filter.h>

#include <span>

#include "pager/protocol/system_calls.h"

namespace farheap {

// Whether the seccomp filter would kill, or signal, a process for one of these calls.
bool KillsForAny(const sock_fprog& filter, std::span<const SystemCall> calls);

// Whether it can end one thread alone, which an agent would outlive.
bool KillsThreads(const sock_fprog& filter);

}  // namespace farheap
