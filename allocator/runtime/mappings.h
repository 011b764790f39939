#pragma once

// The kernel's mapping calls, made so that the pager stays right. Each returns what the system call does.

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

#include "common/range_map.h"

namespace farheap {

enum class Placement : uint8_t { kFarIfPossible, kHeap, kLocal };

long Map(void* address, size_t size, int protection, int flags, int fd, off_t offset, Placement placement);
long Unmap(void* address, size_t size);
long Remap(void* address, size_t old_size, size_t new_size, int flags, void* target);
// With a key of -1 it is plain mprotect.
long Protect(void* address, size_t size, int protection, int key);
long Advise(void* address, size_t size, int advice);
long LockRange(const void* address, size_t size, unsigned flags);
long AttachShared(int segment, const void* address, int flags);
long LockAll(int flags);
long UnlockAll();

// Whether the program has ever protected, locked or advised a part of the heap.
bool HeapAltered();
// Undoes all that for a block of the heap.
void RestoreHeap(const void* address, size_t size);

// The break has moved. The caller holds the process's lock.
void NoteBreak(uintptr_t before, uintptr_t after);
// Keeps memory local and writable until it is given back, because the kernel will not wait for it.
void KeepAsStack(const void* address, size_t size);

// The whole pages that hold these bytes.
Range PagesAround(const void* address, size_t size);

// A system call's result as libc gives it: -1 and errno for a failure.
long WithErrno(long result);

}  // namespace farheap
