#include "allocator/heap/heap.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "allocator/heap/owned_pages.h"
#include "allocator/runtime/mappings.h"

namespace farheap {
namespace {

// jemalloc's counters of the calling thread's bytes.
struct ThreadUse {
  const uint64_t* allocated = nullptr;
  const uint64_t* freed = nullptr;
  int64_t peak = 0;

  int64_t Now() const { return static_cast<int64_t>(*allocated - *freed); }
};

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadUse use;
[[gnu::tls_model("initial-exec")]] constinit thread_local int freeing = 0;

// glibc gives memory back only where some is freed. A library that hooks madvise relies on that: it may call
// malloc with the very lock held that its hook takes.
struct Freeing {
  Freeing() { ++freeing; }
  Freeing(const Freeing&) = delete;
  Freeing& operator=(const Freeing&) = delete;
  ~Freeing() { --freeing; }
};

bool FindCounters() {
  size_t size = sizeof use.allocated;
  return farheap_je_mallctl("thread.allocatedp", static_cast<void*>(&use.allocated), &size, nullptr, 0) ==
             0 &&
         farheap_je_mallctl("thread.deallocatedp", static_cast<void*>(&use.freed), &size, nullptr, 0) == 0;
}

// glibc unmaps a large block, so a program may protect, lock or advise one and then just free it.
void Restore(void* block) {
  constexpr size_t kHasItsOwnPages = 16 * kKiB;
  if (!heap_services->heap_altered()) return;
  const size_t size = farheap_je_malloc_usable_size(block);
  if (size >= kHasItsOwnPages) heap_services->restore(block, size);
}

// jemalloc's MALLOCX_LG_ALIGN(12) and MALLOCX_ZERO.
constexpr int kOnPage = 12;
constexpr int kZeroed = 0x40;

// How jemalloc maps its memory. The kernel joins only mappings that are alike.
std::atomic<int> mapping_flags = 0;
// Until then, free need not look a block up to see whether its mappings have to be joined.
std::atomic<bool> has_moved_pages = false;

void* OrNoMemory(void* block) {
  if (block == nullptr) errno = ENOMEM;
  return block;
}

// The size of a block whose pages can move, or else zero.
size_t MovableSize(const void* block) {
  if (reinterpret_cast<uintptr_t>(block) % kPageSize != 0) return 0;
  const size_t size = farheap_je_malloc_usable_size(block);
  return size >= kMovableSize ? size : 0;
}

// Reallocate, to a size whose pages can move. A copy would fetch every far page and then write it out again.
void* ReallocateMovable(void* block, size_t size) {
  const size_t old_size = MovableSize(block);
  if (old_size == 0 || size <= old_size) return OrNoMemory(farheap_je_rallocx(block, size, kOnPage));
  if (farheap_je_xallocx(block, size, 0, 0) >= size) return block;
  auto* from = static_cast<std::byte*>(block);
  auto* to = static_cast<std::byte*>(Allocate(size));
  if (to == nullptr) return nullptr;
  // The last page is copied, so that a mapped page follows those that move.
  const HeapMove move = heap_services->move(from, to, old_size - kPageSize);
  if (move.bytes > 0) has_moved_pages = true;
  if (move.target_spoiled) {
    std::memcpy(from, to, move.bytes);
    heap_services->advise(to, move.bytes, MADV_DONTNEED);
    return OrNoMemory(farheap_je_rallocx(block, size, kOnPage));
  }
  std::memcpy(to + move.bytes, from + move.bytes, old_size - move.bytes);
  FreeAndTrim(block);
  return to;
}

}  // namespace

constinit const Services* heap_services = &kOwnServices;

void PurgeHeap() {
  const Freeing scope;
  farheap_je_mallctl("arena.4096.purge", nullptr, nullptr, nullptr, 0);
}

void* AllocateZeros(size_t count, size_t size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes < kMovableSize)
    return farheap_je_calloc(count, size);
  return OrNoMemory(farheap_je_mallocx(bytes, kOnPage | kZeroed));
}

void* Reallocate(void* block, size_t size) {
  if (block == nullptr) return Allocate(size);
  const Freeing scope;
  if (MayBeLarge(block)) Restore(block);
  return size < kMovableSize ? farheap_je_realloc(block, size) : ReallocateMovable(block, size);
}

void FreeAndTrim(void* block) {
  const Freeing scope;
  Restore(block);
  // A block that is spoiled stays allocated, so that the heap never uses its addresses again.
  if (const size_t size = has_moved_pages ? MovableSize(block) : 0;
      size != 0 && !heap_services->join(block, size, mapping_flags))
    return;
  const auto limit = static_cast<int64_t>(heap_services->idle_heap_limit());
  if (limit == 0 || (use.freed == nullptr && !FindCounters())) return farheap_je_free(block);
  use.peak = std::max(use.peak, use.Now());
  farheap_je_free(block);
  if (use.peak - use.Now() < limit) return;
  use.peak = use.Now();
  PurgeHeap();
}

}  // namespace farheap

void* farheap_je_mmap(void* address, size_t size, int protection, int flags, int /*fd*/, off_t /*offset*/) {
  farheap::mapping_flags = flags;
  void* mapped = reinterpret_cast<void*>(
      farheap::WithErrno(farheap::heap_services->map(address, size, protection, flags)));
  if (mapped == MAP_FAILED || farheap::SetOwned(mapped, size, true)) return mapped;
  farheap_je_munmap(mapped, size);
  errno = ENOMEM;
  return MAP_FAILED;
}

// These two leave errno alone, as free must.
int farheap_je_munmap(void* address, size_t size) {
  farheap::SetOwned(address, size, false);
  return farheap::heap_services->unmap(address, size) == 0 ? 0 : -1;
}

int farheap_je_madvise(void* address, size_t size, int advice) {
  const bool discards = advice == MADV_DONTNEED || advice == MADV_FREE;
  if (discards && farheap::freeing == 0 && farheap::MappingCallsAreHooked()) return -1;
  return farheap::heap_services->advise(address, size, advice) == 0 ? 0 : -1;
}
