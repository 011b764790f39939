// Frees cold blocks by C23's functions, if a library has them.
#include "check.h"

__attribute__((weak)) void free_sized(void* block, size_t size);
__attribute__((weak)) void free_aligned_sized(void* block, size_t alignment, size_t size);

int main(void) {
  for (size_t size = 64; size <= 32 * MIB; size *= 2) {
    u8* plain = malloc(size);
    u8* aligned = aligned_alloc(64, size);
    fill(plain, size, 1);
    fill(aligned, size, 2);
    VERIFY(plain, size, 1);
    VERIFY(aligned, size, 2);
    free_sized != NULL ? free_sized(plain, size) : free(plain);
    free_aligned_sized != NULL ? free_aligned_sized(aligned, 64, size) : free(aligned);
  }
  return ok();
}
