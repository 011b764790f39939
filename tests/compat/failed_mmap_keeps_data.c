// An mmap(MAP_FIXED) that the kernel refuses leaves the old mapping, though some kernels announce its end.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t vast = (size_t)1 << 40, len = ws / 8;
  u8* p = map_as(NULL, vast, PROT_NONE, ANON);
  CHECK_EQ(mprotect(p, len, RW), 0);
  fill(p, len, 1);
  churn_until_far(p);
  // A private file mapping is charged in full, so the overcommit rule refuses this much.
  int fd = temp_file(0);
  if (mmap(p, vast, RW, MAP_PRIVATE | MAP_FIXED, fd, 0) != MAP_FAILED) skip("it was granted");
  if (!readable(p)) skip("this kernel drops the old mapping first");
  VERIFY(p, len, 1);
  return ok();
}
