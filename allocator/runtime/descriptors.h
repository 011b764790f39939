#pragma once

// Some descriptors would give a paged process wrong bytes. Mostly the kernel holds the reader's pages without
// pinning them, so eviction cannot tell and takes a page while it is being filled. Where a program can do
// without such a descriptor it is refused, and otherwise the process stops evicting.

#include <sys/socket.h>

namespace farheap {

// Call it once, before any of the others.
void LearnDescriptorRules();
// A seccomp filter would kill for the calls that examine a descriptor, so from now on each is taken for
// unsafe.
void ForbidExaminingDescriptors();

// Each of these returns 0, or the errno value with which to refuse the call. None may hold the process's
// lock.
int CheckOpened(int fd, const char* path, int flags);
int CheckNewFlags(int fd, int flags);
int CheckSocketOption(int level, int option);

// For a descriptor that cannot be refused.
void CheckTakenDescriptor(int fd);
void CheckReceivedDescriptors(msghdr& message);
// The caller holds the process's lock. Only the first call after an exec does anything.
void CheckInheritedDescriptors();

}  // namespace farheap
