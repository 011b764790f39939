// MADV_FREE over cold pages and a private file mapping fails at the file, which keeps its changes.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  int file = temp_file(0);
  CHECK_EQ(ftruncate(file, MIB), 0);
  u8 *p = cold_map(ws, 1), *view = p + MIB;
  CHECK(mmap(view, MIB, RW, MAP_PRIVATE | MAP_FIXED, file, 0) == view);
  fill(view, MIB, 2);
  CHECK_EQ(madvise(p, 2 * MIB, MADV_FREE), -1);
  CHECK_EQ(errno, EINVAL);
  churn();
  VERIFY(view, MIB, 2);
  VERIFY_AT(p, 2 * MIB, ws - 2 * MIB, 1);
  return ok();
}
