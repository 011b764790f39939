// The allocation functions of libc, and all of jemalloc's own.

#include <malloc.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "allocator/heap/heap.h"
#include "allocator/preload/malloc/foreign_heap.h"
#include "allocator/preload/malloc/stand_ins.h"

using farheap::AlignmentFor;
using farheap::foreign_heap;
using farheap::IsForeign;

namespace {

// glibc aligns even the smallest block to 16 bytes, and jemalloc only those of that size or more.
size_t Padded(size_t size) { return std::max<size_t>(size, 16); }

}  // namespace

extern "C" {

void* malloc(size_t size) noexcept { return farheap::Allocate(Padded(size)); }
void* valloc(size_t size) noexcept { return farheap_je_valloc(size); }
void* pvalloc(size_t size) noexcept { return farheap_je_valloc(size); }  // It rounds up to whole pages too.
void free(void* block) noexcept { return IsForeign(block) ? foreign_heap.free(block) : farheap::Free(block); }
size_t malloc_usable_size(void* block) noexcept {
  return IsForeign(block) ? foreign_heap.usable_size(block) : farheap_je_malloc_usable_size(block);
}

void* calloc(size_t count, size_t size) noexcept {
  size_t bytes = 0;
  return farheap::AllocateZeros(1, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : Padded(bytes));
}

void* realloc(void* block, size_t size) noexcept {
  if (IsForeign(block)) return foreign_heap.realloc(block, size);
  return farheap::Reallocate(block, block != nullptr && size == 0 ? 0 : Padded(size));
}

// Like glibc's, these two round a strange alignment up.
void* memalign(size_t alignment, size_t size) noexcept {
  if (alignment <= SIZE_MAX / 2) alignment = std::bit_ceil(alignment);
  return farheap_je_aligned_alloc(AlignmentFor(size, alignment), Padded(size));
}

void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  if (alignment < sizeof(void*)) return EINVAL;
  return farheap_je_posix_memalign(block, AlignmentFor(size, alignment), Padded(size));
}

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's other names, which a program's own malloc may call.
void* __libc_malloc(size_t size) { return malloc(size); }
void* __libc_calloc(size_t count, size_t size) { return calloc(count, size); }
void* __libc_realloc(void* block, size_t size) { return realloc(block, size); }
void* __libc_memalign(size_t alignment, size_t size) { return memalign(alignment, size); }
void* __libc_valloc(size_t size) { return valloc(size); }
void* __libc_pvalloc(size_t size) { return pvalloc(size); }
void __libc_free(void* block) { free(block); }
// NOLINTEND(bugprone-reserved-identifier)
void cfree(void* block) { free(block); }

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

namespace farheap {
namespace {

void* ReallocArray(void* block, size_t count, size_t size) {
  size_t bytes = 0;
  return realloc(block, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
}

// NetBSD's form, which mimalloc has.
int ReallocArrayInPlace(void** block, size_t count, size_t size) {
  if (block == nullptr) return errno = EINVAL;
  void* moved = count == 0 || size == 0 ? realloc(*block, 1) : ReallocArray(*block, count, size);
  if (moved == nullptr) return errno;
  *block = moved;
  return 0;
}

}  // namespace

#define FARHEAP_INSTALL(name) allocator.Redefine(#name, name)

void InstallLibcStandIns(const LoadedObject& allocator) {
  FARHEAP_INSTALL(malloc);
  FARHEAP_INSTALL(calloc);
  FARHEAP_INSTALL(realloc);
  FARHEAP_INSTALL(free);
  FARHEAP_INSTALL(cfree);
  FARHEAP_INSTALL(memalign);
  FARHEAP_INSTALL(aligned_alloc);
  FARHEAP_INSTALL(posix_memalign);
  FARHEAP_INSTALL(valloc);
  FARHEAP_INSTALL(pvalloc);
  FARHEAP_INSTALL(malloc_usable_size);
  FARHEAP_INSTALL(malloc_trim);
  FARHEAP_INSTALL(__libc_malloc);
  FARHEAP_INSTALL(__libc_calloc);
  FARHEAP_INSTALL(__libc_realloc);
  FARHEAP_INSTALL(__libc_free);
  FARHEAP_INSTALL(__libc_memalign);
  FARHEAP_INSTALL(__libc_valloc);
  FARHEAP_INSTALL(__libc_pvalloc);
}

void InstallAllocatorStandIns(const LoadedObject& allocator) {
  allocator.Redefine("reallocarray", ReallocArray);
  allocator.Redefine("reallocarr", ReallocArrayInPlace);
  for (const char* name : {"__libc_cfree", "free_sized", "free_aligned_sized"})
    allocator.Redefine(name, free);
  allocator.Redefine("__posix_memalign", posix_memalign);
  FARHEAP_INSTALL(mallocx);
  FARHEAP_INSTALL(rallocx);
  FARHEAP_INSTALL(xallocx);
  FARHEAP_INSTALL(sallocx);
  FARHEAP_INSTALL(nallocx);
  FARHEAP_INSTALL(dallocx);
  FARHEAP_INSTALL(sdallocx);
  FARHEAP_INSTALL(mallctl);
  FARHEAP_INSTALL(mallctlnametomib);
  FARHEAP_INSTALL(mallctlbymib);
  FARHEAP_INSTALL(malloc_stats_print);
}

}  // namespace farheap
