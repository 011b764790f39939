// Under mlockall old cold memory is intact and new memory works, though it exceeds the budget.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  if (geteuid() != 0) {
    errno = EPERM;
    skip("locking everything needs root");
  }
  u8* before = cold_heap(ws / 2, 1);
  if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0) {
    CHECK(errno == EPERM || errno == ENOMEM);
    CHECK_EQ(syscall(SYS_mlockall, MCL_CURRENT | MCL_ONFAULT), -1);
    skip("mlockall");
  }
  u8* during = cold_map(ws / 2, 2);
  VERIFY(before, ws / 2, 1);
  VERIFY(during, ws / 2, 2);
  CHECK_EQ(munlockall(), 0);
  make_cold(before, ws / 2, 3);
  VERIFY(during, ws / 2, 2);
  VERIFY(before, ws / 2, 3);
  return ok();
}
