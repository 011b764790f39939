#pragma once

#include <sys/syscall.h>

#include <cstddef>
#include <span>

namespace farheap {

// Ends the whole process by SIGSYS, when a confined thread makes it.
inline constexpr int kFatalCall = SYS_getppid;

// What an agent's system calls may name.
struct AgentHandles {
  int socket = -1;
  int userfault = -1;
  int log = -1;
  int pager_pipe = -1;
  int pid = 0;
  int tid = 0;
};

// Takes all capabilities from the calling thread, and leaves it only the system calls that an agent needs.
// Returns 0 or -errno.
//
// setuid, chroot and seccomp pass the agent by, and its process can write to its stack. So without this, an
// attacker in the process could use rights that the process has given up.
long Confine(const AgentHandles& own, std::span<const std::byte> code_staging);

}  // namespace farheap
