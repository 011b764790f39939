#pragma once

// The reasons not to put an agent into a process. Each error gives the cure.

#include "pager/protocol/system_calls.h"
#include "pager/trace/process_memory.h"
#include "pager/trace/stopped_thread.h"

namespace farheap {

// Fails if `program`, the path of a process's executable, is one of valgrind's tools.
Status CheckProgram(std::string_view program);

// Fails for a program that paging depends on.
Status CheckNotFarheap(pid_t pid);
// All that can be found out while the process runs.
Status CheckAttachable(pid_t pid, const ProcessMemory& memory);
// Whether the thread's seccomp filters let it make these calls.
Status CheckFilters(pid_t pid, const StoppedThread& thread, std::span<const SystemCall> calls);
// Fails if one of these is the process's own /proc/PID/mem.
Status CheckOwnMemoryFile(pid_t pid, std::span<const OpenDescriptor> descriptors);

}  // namespace farheap
