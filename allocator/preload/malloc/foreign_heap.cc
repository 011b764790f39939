#include "allocator/preload/malloc/foreign_heap.h"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>

#include "allocator/preload/malloc/stand_ins.h"
#include "allocator/runtime/sandbox.h"

namespace farheap {

constinit ForeignHeap foreign_heap;

namespace {

// A new block comes from the allocator that was asked, whose other functions may be given it next.
void* TcRealloc(void* block, size_t size) {
  return block == nullptr ? foreign_heap.realloc(block, size) : realloc(block, size);
}

// mimalloc keeps a block that shrinks to nothing.
void* MiRealloc(void* block, size_t size) { return TcRealloc(block, std::max<size_t>(size, 1)); }

void* MiReallocArray(void* block, size_t count, size_t size) {
  size_t bytes = 0;
  return MiRealloc(block, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
}

void* MiReallocOrFree(void* block, size_t size) {
  void* moved = MiRealloc(block, size);
  if (moved == nullptr) free(block);
  return moved;
}

}  // namespace

bool AdoptForeignHeap(const LoadedObject& object) {
  constexpr const char* kNames[][3] = {{"tc_free", "tc_realloc", "tc_malloc_size"},
                                       {"mi_free", "mi_realloc", "mi_usable_size"}};
  for (const auto& [release, resize, measure] : kNames) {
    const ForeignHeap found{reinterpret_cast<decltype(found.free)>(object.Find(release)),
                            reinterpret_cast<decltype(found.realloc)>(object.Find(resize)),
                            reinterpret_cast<decltype(found.usable_size)>(object.Find(measure))};
    if (foreign_heap.free != nullptr || found.free == nullptr || found.realloc == nullptr ||
        found.usable_size == nullptr)
      continue;
    if (!RecordOwnedPages())
      StopProcess("farheap: cannot keep two heaps apart: out of address space; raise 'ulimit -v'\n");
    foreign_heap = found;
    return true;
  }
  return false;
}

void InstallForeignStandIns(const LoadedObject& allocator) {
  // The arguments after the block only say what free can find out.
  static constexpr const char* kFreeing[] = {"tc_free",
                                             "tc_cfree",
                                             "tc_free_sized",
                                             "tc_free_aligned_sized",
                                             "tc_delete",
                                             "tc_delete_sized",
                                             "tc_delete_nothrow",
                                             "tc_delete_aligned",
                                             "tc_delete_sized_aligned",
                                             "tc_delete_aligned_nothrow",
                                             "tc_deletearray",
                                             "tc_deletearray_sized",
                                             "tc_deletearray_nothrow",
                                             "tc_deletearray_aligned",
                                             "tc_deletearray_sized_aligned",
                                             "tc_deletearray_aligned_nothrow",
                                             "mi_free",
                                             "mi_free_size",
                                             "mi_free_aligned",
                                             "mi_free_size_aligned",
                                             "vfree"};
  for (const char* name : kFreeing) allocator.Redefine(name, free);
  for (const char* name : {"malloc_size", "tc_malloc_size", "MallocExtension_GetAllocatedSize",
                           "mi_usable_size", "mi_malloc_size", "mi_malloc_usable_size"})
    allocator.Redefine(name, malloc_usable_size);
  allocator.Redefine("tc_realloc", TcRealloc);
  allocator.Redefine("mi_realloc", MiRealloc);
  for (const char* name : {"mi_reallocn", "mi_reallocarray"}) allocator.Redefine(name, MiReallocArray);
  for (const char* name : {"reallocf", "mi_reallocf"}) allocator.Redefine(name, MiReallocOrFree);
}

}  // namespace farheap
