#pragma once

#include <algorithm>
#include <bit>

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

// A block of this size or more starts on a page, so that Reallocate can move its pages instead of copying
// them.
inline constexpr size_t kMovableSize = 256 * kKiB;

inline void* Allocate(size_t size) {
  return size < kMovableSize ? farheap_je_malloc(size) : farheap_je_aligned_alloc(kPageSize, size);
}

void* AllocateZeros(size_t count, size_t size);

// The alignment to ask jemalloc for. One that it would refuse stays as it is.
inline size_t AlignmentFor(size_t size, size_t alignment) {
  return size >= kMovableSize && std::has_single_bit(alignment) ? std::max<size_t>(alignment, kPageSize)
                                                                : alignment;
}

// A size of zero frees the block.
void* Reallocate(void* block, size_t size);

// Every large block starts on a cache line, and so does a sample of the small ones.
inline bool MayBeLarge(const void* block) {
  return reinterpret_cast<uintptr_t>(block) % 64 == 0 && block != nullptr;
}

inline void Free(void* block) {
  // glibc frees null at the end of every thread, and one that has not used the heap should need no state for
  // it.
  if (block == nullptr) return;
  return MayBeLarge(block) ? FreeAndTrim(block) : farheap_je_free(block);
}

}  // namespace farheap
