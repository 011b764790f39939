#pragma once

// The reasons not to put an agent into a process. Each error gives the cure.

#include "pager/trace/process_memory.h"
#include "pager/trace/stopped_thread.h"

namespace farheap {

// All that can be found out while the process runs.
Status CheckAttachable(pid_t pid, const ProcessMemory& memory);
// Whether the thread's seccomp filters let an agent live.
Status CheckFilters(pid_t pid, pid_t tid, const StoppedThread& thread);

}  // namespace farheap
