#pragma once

#include "allocator/heap/jemalloc.h"
#include "allocator/runtime/services.h"

namespace farheap {

// Where the heap gets its memory. Change it only before the first allocation.
extern constinit const Services* heap_services;

// Gives all freed memory back to the kernel.
void PurgeHeap();

// Once the budget binds, freed memory that waits for reuse would be written out and fetched again. So
// this purges the heap when the thread's use has shrunk by enough.
void FreeAndTrim(void* block);

void* Reallocate(void* block, size_t size);

// Every large block starts on a cache line, and so does a sample of the small ones.
inline bool MayBeLarge(const void* block) {
  return reinterpret_cast<uintptr_t>(block) % 64 == 0 && block != nullptr;
}

inline void Free(void* block) { return MayBeLarge(block) ? FreeAndTrim(block) : farheap_je_free(block); }

}  // namespace farheap
