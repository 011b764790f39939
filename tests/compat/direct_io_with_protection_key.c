// O_DIRECT reads arrive in memory that has a protection key, however much eviction goes on meanwhile.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / 2;
  int key = pkey_alloc(0, 0);
  if (key < 0) skip("protection keys");
  int file = temp_file(O_DIRECT);
  u8 *from = cold_map(size, 1), *to = map(size);
  CHECK_EQ(pwrite(file, from, size, 0), size);
  CHECK_EQ(pkey_mprotect(to, size, RW, key), 0);
  churn_start();
  for (int round = 0; round < 3; round++) {
    fill(to, size, 2);
    CHECK_EQ(pread(file, to, size, 0), size);
    VERIFY(to, size, 1);
  }
  churn_stop();
  return ok();
}
