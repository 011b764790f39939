// Impossible allocations and malformed mapping calls fail with the usual errno and harm nothing.
#include "check.h"

#define REFUSED(call, result, error)                           \
  do {                                                         \
    errno = 0;                                                 \
    CHECK(opaque((void*)(intptr_t)(call)) == (void*)(result)); \
    CHECK_EQ(errno, error);                                    \
  } while (0)

int main(int argc, char** argv) {
  setup(argc, argv);
  u8 *block = cold_heap(ws / 2, 1), *mapping = cold_map(ws / 2, 2);
  volatile size_t huge = (size_t)1 << 60, most = SIZE_MAX;
  REFUSED(malloc(huge), NULL, ENOMEM);
  REFUSED(malloc(most), NULL, ENOMEM);
  REFUSED(calloc(huge, 32), NULL, ENOMEM);
  REFUSED(realloc(opaque(block), huge), NULL, ENOMEM);
  REFUSED(reallocarray(opaque(block), huge, 32), NULL, ENOMEM);
  REFUSED(mmap(NULL, huge, RW, ANON, -1, 0), MAP_FAILED, ENOMEM);
  REFUSED(mmap(NULL, most, RW, ANON, -1, 0), MAP_FAILED, ENOMEM);
  REFUSED(mmap(NULL, 0, RW, ANON, -1, 0), MAP_FAILED, EINVAL);
  REFUSED(mmap(mapping + 1, PAGE, RW, ANON | MAP_FIXED, -1, 0), MAP_FAILED, EINVAL);
  REFUSED(mmap(mapping, PAGE, RW, ANON | MAP_FIXED_NOREPLACE, -1, 0), MAP_FAILED, EEXIST);
  REFUSED(mmap(mapping, PAGE, RW, MAP_PRIVATE | MAP_FIXED, -1, 0), MAP_FAILED, EBADF);
  REFUSED(mremap(mapping, PAGE, 2 * PAGE, 0), MAP_FAILED, ENOMEM);
  REFUSED(munmap(mapping + 1, PAGE), -1, EINVAL);
  REFUSED(mprotect(mapping + 1, PAGE, PROT_NONE), -1, EINVAL);
  REFUSED(madvise(mapping + 1, PAGE, MADV_DONTNEED), -1, EINVAL);
  VERIFY(block, ws / 2, 1);
  VERIFY(mapping, ws / 2, 2);
  return ok();
}
