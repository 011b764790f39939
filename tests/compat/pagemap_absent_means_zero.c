// A pool clears only the pages that pagemap calls present or swapped: any other reads as zeros already.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / 2;
  u8* p = cold_map(size, 1);
  int fd = open("/proc/self/pagemap", O_RDONLY);
  if (fd < 0) skip("pagemap");
  for (size_t off = 0; off < size; off += PAGE) {
    u64 entry;
    CHECK_EQ(pread(fd, &entry, 8, (uintptr_t)(p + off) / PAGE * 8), 8);
    if (entry >> 62) memset(p + off, 0, PAGE);
  }
  VERIFY_ZERO(p, size);
  return ok();
}
