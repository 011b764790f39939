// Faults, and memory calls that succeed, leave errno alone.
#include "check.h"

#define KEEPS_ERRNO(statement)              \
  do {                                      \
    *(volatile int*)&errno = EDOM;          \
    statement;                              \
    CHECK_EQ(*(volatile int*)&errno, EDOM); \
  } while (0)

int main(int argc, char** argv) {
  setup(argc, argv);
  u8 *p = cold_heap(ws, 1), *q;
  for (size_t off = 0; off < ws; off += MIB) {
    size_t size = off / 16 + 1;
    KEEPS_ERRNO(VERIFY_AT(p, off, MIB, 1));
    KEEPS_ERRNO(fill_at(p, off, MIB, 2));
    KEEPS_ERRNO(q = heap(size));
    KEEPS_ERRNO(q = opaque(realloc(q, 2 * size)));
    KEEPS_ERRNO(free(q));
    KEEPS_ERRNO(q = map(MIB));
    KEEPS_ERRNO(fill(q, MIB, 3));
    KEEPS_ERRNO(mprotect(q, MIB, PROT_READ));
    KEEPS_ERRNO(madvise(q, MIB, MADV_DONTNEED));
    KEEPS_ERRNO(q = mremap(q, MIB, 2 * MIB, MREMAP_MAYMOVE));
    KEEPS_ERRNO(munmap(q, 2 * MIB));
  }
  VERIFY(p, ws, 2);
  KEEPS_ERRNO(free(p));
  return ok();
}
