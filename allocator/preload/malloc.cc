// The allocation functions of libc, and all of jemalloc's own.

#include "allocator/heap/heap.h"

extern "C" {

void* malloc(size_t size) noexcept { return farheap_je_malloc(size); }
void* calloc(size_t count, size_t size) noexcept { return farheap_je_calloc(count, size); }
void* realloc(void* block, size_t size) noexcept { return farheap_je_realloc(block, size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return farheap_je_aligned_alloc(alignment, size);
}
void* memalign(size_t alignment, size_t size) noexcept { return farheap_je_memalign(alignment, size); }
void* valloc(size_t size) noexcept { return farheap_je_valloc(size); }
void* pvalloc(size_t size) noexcept { return farheap_je_valloc(size); }  // It rounds up to whole pages too.
void free(void* block) noexcept { farheap::Free(block); }
size_t malloc_usable_size(void* block) noexcept { return farheap_je_malloc_usable_size(block); }

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  return farheap_je_posix_memalign(block, alignment, size);
}

int malloc_trim(size_t /*pad*/) noexcept {
  farheap::PurgeHeap();
  return 1;
}

void* mallocx(size_t size, int flags) { return farheap_je_mallocx(size, flags); }
void* rallocx(void* block, size_t size, int flags) { return farheap_je_rallocx(block, size, flags); }
size_t xallocx(void* block, size_t size, size_t extra, int flags) {
  return farheap_je_xallocx(block, size, extra, flags);
}
size_t sallocx(const void* block, int flags) { return farheap_je_sallocx(block, flags); }
size_t nallocx(size_t size, int flags) { return farheap_je_nallocx(size, flags); }
void dallocx(void* block, int flags) { farheap_je_dallocx(block, flags); }
void sdallocx(void* block, size_t size, int flags) { farheap_je_sdallocx(block, size, flags); }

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
