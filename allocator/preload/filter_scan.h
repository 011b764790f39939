#pragma once

#include <linux/filter.h>

namespace farheap {

// Whether the seccomp filter would kill, or signal, a process for starting or running an agent.
bool KillsAgents(const sock_fprog& filter);

// Whether it can end one thread alone, which an agent would outlive.
bool KillsThreads(const sock_fprog& filter);

}  // namespace farheap
