#pragma once

// tcmalloc and mimalloc also hand out blocks by names of their own, such as mi_heap_malloc, and a program may
// pass those to free. Such blocks stay in that allocator's heap, and each block goes back to where it came
// from.

#include <cstddef>

#include "allocator/heap/owned_pages.h"
#include "allocator/preload/loader/loaded_object.h"

namespace farheap {

// That allocator's own functions. Null if the process has no such allocator.
struct ForeignHeap {
  void (*free)(void* block) = nullptr;
  void* (*realloc)(void* block, size_t size) = nullptr;
  size_t (*usable_size)(const void* block) = nullptr;
};

[[gnu::visibility("hidden")]] extern constinit ForeignHeap foreign_heap;

// True if the object is such an allocator, and the first.
bool AdoptForeignHeap(const LoadedObject& object);

inline bool IsForeign(const void* block) {
  return __builtin_expect(foreign_heap.free != nullptr, 0) != 0 && block != nullptr && !HeapOwns(block);
}

}  // namespace farheap
