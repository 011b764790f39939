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

inline void Free(void* block) {
  // Every large block starts at such an address, and so does a sample of the small ones.
  constexpr uintptr_t kCacheLine = 64;
  if (reinterpret_cast<uintptr_t>(block) % kCacheLine != 0) return farheap_je_free(block);
  if (block != nullptr) FreeAndTrim(block);
}

}  // namespace farheap
