#pragma once

// madvise and its relatives, made so that the pager stays right. Each returns what the system call does.

#include <sys/uio.h>

#include "allocator/runtime/mapping_call.h"

namespace farheap {

long Advise(void* address, size_t size, int advice, Caller caller);
// Whether it is advice that the kernel takes for another process. None of that changes what memory holds.
bool KeepsContents(int advice);
long AdviseProcess(int pidfd, const iovec* ranges, size_t count, int advice, unsigned flags);
// prctl(PR_SET_MEMORY_MERGE), which then holds for all but far memory.
long SetMemoryMerge(const Arguments& arguments);

}  // namespace farheap
