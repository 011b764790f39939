// /proc/self/mem reads cold pages.
// Limit: the kernel answers EIO rather than wait for the pager.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8 *p = cold_map(ws, 1), page[PAGE];
  int mem = open("/proc/self/mem", O_RDONLY);
  if (mem < 0) skip("/proc/self/mem");
  for (size_t off = 0; off < ws; off += MIB) {
    CHECK_EQ(pread(mem, page, PAGE, (off_t)(p + off)), PAGE);
    VERIFY_FROM(page, PAGE, 1, off);
  }
  return ok();
}
