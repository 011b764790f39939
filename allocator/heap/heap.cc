#include "allocator/heap/heap.h"

#include <sys/mman.h>

#include "allocator/runtime/mappings.h"

namespace farheap {
namespace {

// jemalloc's counters of the calling thread's bytes.
struct Use {
  const uint64_t* allocated = nullptr;
  const uint64_t* freed = nullptr;
  int64_t peak = 0;

  int64_t Now() const { return static_cast<int64_t>(*allocated - *freed); }
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Use use;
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

}  // namespace

constinit const Services* heap_services = &kOwnServices;

void PurgeHeap() {
  const Freeing scope;
  farheap_je_mallctl("arena.4096.purge", nullptr, nullptr, nullptr, 0);
}

void* Reallocate(void* block, size_t size) {
  if (block == nullptr) return farheap_je_malloc(size);
  const Freeing scope;
  if (MayBeLarge(block)) Restore(block);
  return farheap_je_realloc(block, size);
}

void FreeAndTrim(void* block) {
  const Freeing scope;
  Restore(block);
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
  return reinterpret_cast<void*>(
      farheap::WithErrno(farheap::heap_services->map(address, size, protection, flags)));
}

// These two leave errno alone, as free must.
int farheap_je_munmap(void* address, size_t size) {
  return farheap::heap_services->unmap(address, size) == 0 ? 0 : -1;
}

int farheap_je_madvise(void* address, size_t size, int advice) {
  const bool discards = advice == MADV_DONTNEED || advice == MADV_FREE;
  if (discards && farheap::freeing == 0 && farheap::MappingCallsAreHooked()) return -1;
  return farheap::heap_services->advise(address, size, advice) == 0 ? 0 : -1;
}
