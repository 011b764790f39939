#pragma once

// jemalloc, under the names that tools/bazel/jemalloc.bzl gives it.

#include <sys/types.h>

#include <cstddef>

extern "C" {

void* farheap_je_malloc(size_t size);
void* farheap_je_calloc(size_t count, size_t size);
void* farheap_je_realloc(void* block, size_t size);
void* farheap_je_aligned_alloc(size_t alignment, size_t size);
void* farheap_je_valloc(size_t size);
int farheap_je_posix_memalign(void** block, size_t alignment, size_t size);
void farheap_je_free(void* block);
size_t farheap_je_malloc_usable_size(const void* block);

void* farheap_je_mallocx(size_t size, int flags);
void* farheap_je_rallocx(void* block, size_t size, int flags);
size_t farheap_je_xallocx(void* block, size_t size, size_t extra, int flags);
size_t farheap_je_sallocx(const void* block, int flags);
size_t farheap_je_nallocx(size_t size, int flags);
void farheap_je_dallocx(void* block, int flags);
void farheap_je_sdallocx(void* block, size_t size, int flags);
int farheap_je_mallctl(const char* name, void* old_value, size_t* old_size, void* new_value, size_t new_size);
int farheap_je_mallctlnametomib(const char* name, size_t* mib, size_t* mib_size);
int farheap_je_mallctlbymib(const size_t* mib, size_t mib_size, void* old_value, size_t* old_size,
                            void* new_value, size_t new_size);
void farheap_je_malloc_stats_print(void (*write)(void*, const char*), void* context, const char* options);

// What it calls in place of libc.
void* farheap_je_mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset);
int farheap_je_munmap(void* address, size_t size);
int farheap_je_madvise(void* address, size_t size, int advice);
long farheap_je_syscall(long number, long first, long second, long third);
int farheap_je_sched_yield();
int farheap_je_pthread_atfork(void (*before)(), void (*parent)(), void (*child)());
}
