// The functions of farheap.h.

#include <cerrno>

#include "allocator/heap/heap.h"
#include "allocator/heap/thread_state.h"
#include "allocator/library/start.h"

namespace farheap {
namespace {

int Fail(int error, std::string_view step, std::string_view why) {
  ThisThreadState().last_error.Clear().Add(step).Add(why);
  errno = error;
  return -1;
}

[[gnu::noinline]] bool StartNow() {
  const int saved_errno = errno;
  Reason reason;
  const int error = StartLibrary(nullptr, reason);
  errno = saved_errno;
  return error == 0 || error == EALREADY || Fail(error, "", reason.view()) == 0;
}

bool Started() { return library_started.load(std::memory_order_acquire) || StartNow(); }

void* Checked(void* block) {
  if (block == nullptr) Fail(ENOMEM, "cannot allocate: ", "the address space has no room for that size");
  return block;
}

int Ask(const char* function, RequestKind kind, const void* start, size_t size, JobCounts* counts = nullptr) {
  if (!Started()) return -1;
  const int error = heap_services->ask(kind, start, size, counts);
  if (error == 0) return 0;
  if (error == ENOLCK)
    return Fail(EINVAL, function, ": some of the range is not pinned; match each call with a far_pin");
  return Fail(error, function,
              error == EINVAL ? ": the range is not far memory; pass part of a block from far_malloc"
                              : ": this process has no agent; make children with libc's fork");
}

}  // namespace
}  // namespace farheap

using farheap::Ask;
using farheap::Checked;
using farheap::RequestKind;
using farheap::Started;

int far_init(const far_settings* settings) {
  farheap::Reason reason;
  const int error = farheap::StartLibrary(settings, reason);
  return error == 0 ? 0 : farheap::Fail(error, "", reason.view());
}

void* far_malloc(size_t size) { return Started() ? Checked(farheap::Allocate(size)) : nullptr; }
void* far_calloc(size_t count, size_t size) {
  return Started() ? Checked(farheap::AllocateZeros(count, size)) : nullptr;
}

void* far_realloc(void* block, size_t size) {
  if (block == nullptr || size > 0) return Started() ? Checked(farheap::Reallocate(block, size)) : nullptr;
  far_free(block);
  return nullptr;
}

void* far_aligned_alloc(size_t alignment, size_t size) {
  if (alignment == 0 || (alignment & (alignment - 1)) != 0) {
    farheap::Fail(EINVAL, "far_aligned_alloc: ", "the alignment is not a power of two");
    return nullptr;
  }
  return Started() ? Checked(farheap_je_aligned_alloc(farheap::AlignmentFor(size, alignment), size))
                   : nullptr;
}

size_t far_usable_size(const void* block) {
  return block != nullptr ? farheap_je_malloc_usable_size(block) : 0;
}
void far_free(void* block) { farheap::Free(block); }

int far_prefetch(const void* start, size_t size) {
  return Ask("far_prefetch", RequestKind::kPrefetch, start, size);
}
int far_evict(const void* start, size_t size) { return Ask("far_evict", RequestKind::kEvict, start, size); }
int far_pin(const void* start, size_t size) { return Ask("far_pin", RequestKind::kPin, start, size); }
int far_unpin(const void* start, size_t size) { return Ask("far_unpin", RequestKind::kUnpin, start, size); }

int far_stats(struct far_stats* stats) {
  if (stats == nullptr) return farheap::Fail(EINVAL, "far_stats: ", "the argument is NULL");
  farheap::JobCounts counts{};
  if (Ask("far_stats", RequestKind::kCount, nullptr, 0, &counts) != 0) return -1;
  *stats = {counts.faults,        counts.pages_fetched, counts.pages_prefetched, counts.pages_evicted,
            counts.pages_written, counts.local_bytes,   counts.peak_local_bytes, counts.budget_bytes,
            counts.remote_bytes,  counts.pages_degraded};
  return 0;
}

const char* far_last_error() { return farheap::ThisThreadState().last_error.c_str(); }
