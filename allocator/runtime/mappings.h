#pragma once

// The kernel's mapping calls, made so that the pager stays right. Each returns what the system call does.

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

#include "allocator/runtime/mapping_call.h"
#include "common/base/range_map.h"

namespace farheap {

long Map(void* address, size_t size, int protection, int flags, int fd, off_t offset, Caller caller);
long Unmap(void* address, size_t size, Caller caller);
long Remap(void* address, size_t old_size, size_t new_size, int flags, void* target, Caller caller);
// With a key of -1 it is plain mprotect.
long Protect(void* address, size_t size, int protection, int key);
long AttachShared(int segment, const void* address, int flags);
long LockAll(int flags);
long UnlockAll();

// The program has protected, locked or advised a range. The caller holds the process's lock.
void NoteAlteration(ByteRange addresses);
// The same for mlock, and takes the lock.
void BeforeLocking(uintptr_t address, size_t size);
// Whether the program has ever protected, locked or advised a part of the heap.
bool HeapAltered();
// Undoes all that for a block of the heap.
void RestoreHeap(const void* address, size_t size);

// Records that the break has moved. The caller is in a MappingCall.
void NoteBreak(uintptr_t before, uintptr_t after);
// Records that a call which would have unmapped a range has failed. The caller is in a MappingCall.
void NoteRefusal(ByteRange addresses);
// Keeps memory local and writable until it is given back, because the kernel will not wait for it.
void KeepAsStack(const void* address, size_t size);

// The whole pages that hold these bytes.
ByteRange PagesAround(const void* address, size_t size);

// A system call's result as libc gives it: -1 and errno for a failure.
long WithErrno(long result);

}  // namespace farheap
