// /proc/self/mem reads and writes cold pages.
// Limit: the kernel answers EIO rather than wait for the pager.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8 *p = cold_map(ws, 1), page[PAGE];
  int mem = open("/proc/self/mem", O_RDWR);
  if (mem < 0) skip("/proc/self/mem");
  for (size_t off = 0; off < ws; off += MIB) {
    CHECK_EQ(pread(mem, page, PAGE, (off_t)(p + off)), PAGE);
    VERIFY_FROM(page, PAGE, 1, off);
    fill_from(page, PAGE, 2, off + MIB / 2);
    CHECK_EQ(pwrite(mem, page, PAGE, (off_t)(p + off + MIB / 2)), PAGE);
  }
  for (size_t off = 0; off < ws; off += PAGE) VERIFY_AT(p, off, PAGE, off % MIB == MIB / 2 ? 2 : 1);
  return ok();
}
