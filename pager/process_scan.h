#pragma once

// Questions that only /proc answers.

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"

namespace farheap {

// Whether a signal or a debugger has stopped the process's thread of that name.
bool ThreadIsStopped(pid_t pid, std::string_view thread_name);

// Whether the first thread has exited and just one other has not.
bool OneThreadLeft(pid_t pid);

// Whether the process has registered memory with io_uring, an RDMA device or the like.
bool HasPinnedMemory(pid_t pid);

// A pidfd for each other process that maps the memfd of that name.
std::vector<Fd> ProcessesMapping(std::string_view memory_name);

// This process's descriptors whose link in /proc starts with `target`.
std::vector<int> OwnDescriptors(std::string_view target);

std::vector<std::string> CommandLine(pid_t pid);

Fd OpenProcess(pid_t pid);
void KillProcess(const Fd& process);

}  // namespace farheap
