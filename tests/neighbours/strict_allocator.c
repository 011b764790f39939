// An allocator with C23's sized free, which like any other cannot take a block that is not its own.
#include <stdlib.h>

void* __libc_malloc(size_t size);

void* malloc(size_t size) { return __libc_malloc(size); }
void free_sized(void* block, size_t size) { abort(); }
void free_aligned_sized(void* block, size_t alignment, size_t size) { abort(); }
