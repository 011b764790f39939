// The allocation functions of libc, and all of jemalloc's own.

#include <algorithm>
#include <bit>

#include "allocator/heap/heap.h"

namespace {

// glibc aligns even the smallest block to 16 bytes, and jemalloc only those of that size or more.
size_t Padded(size_t size) { return std::max<size_t>(size, 16); }

}  // namespace

extern "C" {

void* malloc(size_t size) noexcept { return farheap_je_malloc(Padded(size)); }
void* valloc(size_t size) noexcept { return farheap_je_valloc(size); }
void* pvalloc(size_t size) noexcept { return farheap_je_valloc(size); }  // It rounds up to whole pages too.
void free(void* block) noexcept { farheap::Free(block); }
size_t malloc_usable_size(void* block) noexcept { return farheap_je_malloc_usable_size(block); }

void* calloc(size_t count, size_t size) noexcept {
  size_t bytes = 0;
  return farheap_je_calloc(1, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : Padded(bytes));
}

void* realloc(void* block, size_t size) noexcept {
  return farheap::Reallocate(block, block != nullptr && size == 0 ? 0 : Padded(size));
}

// Like glibc's, these two round a strange alignment up.
void* memalign(size_t alignment, size_t size) noexcept {
  return farheap_je_memalign(alignment > SIZE_MAX / 2 ? alignment : std::bit_ceil(alignment), Padded(size));
}

void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  return farheap_je_posix_memalign(block, alignment, Padded(size));
}

int malloc_trim(size_t /*pad*/) noexcept {
  farheap::PurgeHeap();
  return 1;
}

void* mallocx(size_t size, int flags) { return farheap_je_mallocx(Padded(size), flags); }
void* rallocx(void* block, size_t size, int flags) { return farheap_je_rallocx(block, Padded(size), flags); }
size_t xallocx(void* block, size_t size, size_t extra, int flags) {
  return farheap_je_xallocx(block, Padded(size), extra, flags);
}
size_t sallocx(const void* block, int flags) { return farheap_je_sallocx(block, flags); }
size_t nallocx(size_t size, int flags) { return farheap_je_nallocx(Padded(size), flags); }
void dallocx(void* block, int flags) { farheap_je_dallocx(block, flags); }
void sdallocx(void* block, size_t size, int flags) { farheap_je_sdallocx(block, Padded(size), flags); }

int mallctl(const char* name, void* old_value, size_t* old_size, void* new_value, size_t new_size) {
  return farheap_je_mallctl(name, old_value, old_size, new_value, new_size);
}

int mallctlnametomib(const char* name, size_t* mib, size_t* mib_size) {
  return farheap_je_mallctlnametomib(name, mib, mib_size);
}

int mallctlbymib(const size_t* mib, size_t mib_size, void* old_value, size_t* old_size, void* new_value,
                 size_t new_size) {
  return farheap_je_mallctlbymib(mib, mib_size, old_value, old_size, new_value, new_size);
}

void malloc_stats_print(void (*write)(void*, const char*), void* context, const char* options) {
  farheap_je_malloc_stats_print(write, context, options);
}
}
