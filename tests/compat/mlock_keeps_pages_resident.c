// mlock brings cold pages back intact and keeps them resident until munlock.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);

  enum { PAGES = 256 };

  u8 *p = cold_map(ws, 1), resident[PAGES];
  if (mlock(p + MIB, PAGES * PAGE) != 0) {
    CHECK(errno == EPERM || errno == ENOMEM);
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur < PAGES * PAGE);
    skip("RLIMIT_MEMLOCK is too low");
  }
  VERIFY(p, ws, 1);
  fill(p, ws, 2);
  churn();
  CHECK_EQ(mincore(p + MIB, PAGES * PAGE, resident), 0);
  for (int i = 0; i < PAGES; i++) CHECK_EQ(resident[i] & 1, 1);
  CHECK_EQ(munlock(p + MIB, PAGES * PAGE), 0);
  churn();
  VERIFY(p, ws, 2);
  return ok();
}
