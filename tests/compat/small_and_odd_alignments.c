// Even the smallest block is aligned for any type, and an alignment that is no power of two is
// rounded up to one.
#include "check.h"

#include <stddef.h>

#define CHECK_ALIGNED(block, alignment)       \
  do {                                        \
    uintptr_t at_ = (uintptr_t)opaque(block); \
    CHECK(at_ != 0);                          \
    CHECK_EQ(at_ % (alignment), 0);           \
  } while (0)

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws, 1);
  // Nothing is freed, so no block is aligned merely by taking the place of the last.
  for (size_t i = 0; i < 256; i++) {
    size_t size = 1 + i % 32, any = _Alignof(max_align_t);
    CHECK_ALIGNED(malloc(size), any);
    CHECK_ALIGNED(calloc(size, 1), any);
    CHECK_ALIGNED(realloc(heap(100), size), any);
    CHECK_ALIGNED(memalign(0, size), any);
    CHECK_ALIGNED(memalign(24, size), 32);
#if !__GLIBC_PREREQ(2, 38)  // Later versions refuse it.
    CHECK_ALIGNED(aligned_alloc(24, 24 * size), 32);
#endif
  }
  VERIFY(p, ws, 1);
  return ok();
}
