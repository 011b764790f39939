// The kernel refuses to unmap a sealed mapping, and some kernels announce its end all the same.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t len = ws / 4;
  u8* p = cold_map(len, 1);
  if (syscall(462 /* mseal */, p + len / 2, len / 2, 0) != 0) skip("mseal");
  CHECK_EQ(munmap(p, len), -1);
  VERIFY(p, len, 1);
  churn();
  CHECK(mmap(p, len, RW, ANON | MAP_FIXED, -1, 0) == MAP_FAILED);
  VERIFY(p, len, 1);
  return ok();
}
