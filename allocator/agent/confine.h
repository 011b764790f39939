#pragma once

namespace farheap {

// Leaves the calling thread only the system calls that an agent needs. setuid, chroot and seccomp pass
// the agent by, so without this it would keep rights that its process has given up.
void Confine(int userfault, int tid, const void* code_staging);

}  // namespace farheap
