// madvise, munmap, mmap and mremap made through syscall() act on cold pages as the wrappers do.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t part = ws / 8;
  u8* p = cold_map(ws, 1);
  CHECK_EQ(syscall(SYS_madvise, p + part, part, MADV_DONTNEED), 0);
  CHECK_EQ(syscall(SYS_munmap, p + 2 * part, part), 0);
  CHECK_EQ(syscall(SYS_mmap, p + 2 * part, 2 * part, RW, ANON | MAP_FIXED, -1L, 0L), p + 2 * part);
  CHECK_EQ(syscall(SYS_mremap, p + 7 * part, part, part, MREMAP_MAYMOVE | MREMAP_FIXED, p + 5 * part),
           p + 5 * part);
  VERIFY_ZERO(p + part, 3 * part);
  fill_at(p, part, 3 * part, 2);
  churn();
  VERIFY(p, part, 1);
  VERIFY_AT(p, part, 3 * part, 2);
  VERIFY_AT(p, 4 * part, part, 1);
  VERIFY_FROM(p + 5 * part, part, 1, 7 * part);
  VERIFY_AT(p, 6 * part, part, 1);
  return ok();
}
