#pragma once

#include <sys/syscall.h>

namespace farheap {

// Ends the whole process by SIGSYS, when a confined thread makes it.
inline constexpr int kFatalCall = SYS_getppid;

// Leaves the calling thread only the system calls that an agent needs. setuid, chroot and seccomp pass
// the agent by, so without this it would keep rights that its process has given up.
void Confine(int userfault, int pager_pipe, int pid, int tid, const void* code_staging);

}  // namespace farheap
