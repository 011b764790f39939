#pragma once

// The calls by which a program confines itself. Each returns what the system call does.

#include "allocator/preload/loader/next.h"

namespace farheap {

// prctl or seccomp, with the filter as the third argument.
long InstallFilter(long number, const Arguments& a, bool all_threads, Onward& onward);

long EnterStrictMode(long number, const Arguments& a, Onward& onward);

}  // namespace farheap
