#pragma once

// The kernel writes far pages to a core dump as zeros, so the pager forbids dumps: see
// pager/protocol/core_limit.h. The preload catches each signal that would dump core, brings the pages home,
// and allows the dump again. The program still sees the signal's default action, and its own limit.

#include <sys/resource.h>
#include <sys/types.h>

namespace farheap {

// Call when the process starts.
void PrepareForDumps();
// Catches the signal if it has its default action, and that is to dump core.
void CatchIfItDumps(int number);
bool IsDumpHandler(void (*handler)(int));
// After a call that has read or set a limit. Corrects `old`, unless that is null.
void AfterLimitCall(pid_t pid, int resource, bool changed, rlimit* old);
// Never returns if another thread has crashed, so that this one cannot end the process with another status.
void WaitIfCrashed();
// Call before a seccomp filter is installed that would kill the signal handler.
void StopFetchingBeforeDumps();

}  // namespace farheap
