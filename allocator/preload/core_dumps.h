#pragma once

// The kernel writes far pages to a core dump as zeros, so the pager forbids dumps: see
// pager/protocol/core_limit.h. The preload catches each signal that would dump core, brings the pages home,
// and allows the dump again. The program still sees the signal's default action, and its own limit.

namespace farheap {

// Call when the process starts.
void PrepareForDumps();
// Catches the signal if it has its default action, and that is to dump core.
void CatchIfItDumps(int number);
bool IsDumpHandler(void (*handler)(int));
// Call before a seccomp filter is installed that would kill the signal handler.
void StopFetchingBeforeDumps();

}  // namespace farheap
