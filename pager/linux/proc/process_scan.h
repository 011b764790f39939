#pragma once

// Questions that only /proc answers. Where it cannot be read, each gives the answer that is safe to act on.

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap {

std::optional<pid_t> FindThread(pid_t pid, std::string_view name);

// Whether a signal or a debugger has stopped the process's thread of that name.
bool ThreadIsStopped(pid_t pid, std::string_view thread_name);

// Whether the first thread has exited and just one other has not.
bool OneThreadLeft(pid_t pid);

// False only if the process has registered no memory with io_uring, an RDMA device or the like.
bool MayHavePinnedMemory(pid_t pid);

// False only if the process is not the first of a PID namespace.
bool MayBeInit(pid_t pid);

// Reads part of a file such as "mem" or "pagemap", through any thread that is alive.
bool ReadProcessFile(pid_t pid, const std::string& name, uint64_t offset, std::span<std::byte> into);

// Kills each other process that maps the memfd of that name. It needs three free descriptors.
void KillProcessesMapping(std::string_view memory_name);

// This process's descriptors whose link in /proc starts with `target`.
Result<std::vector<int>> OwnDescriptors(std::string_view target);

Duration CpuTime(clockid_t clock);

Fd OpenProcess(pid_t pid);
// A descriptor for a file that the thread has open. Sets errno if it fails.
Fd CopyDescriptor(pid_t pid, pid_t tid, int number);
void KillProcess(const Fd& process);

}  // namespace farheap
