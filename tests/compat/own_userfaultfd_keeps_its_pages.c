// The program registers private memory with a userfaultfd of its own before the pager has found it. The pager
// would never hear of faults there, so it must leave those pages alone.
#include "check.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

int main(int argc, char** argv) {
  setup(argc, argv);
  int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
  if (faults < 0 || ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) != 0) skip("userfaultfd");
  u8* own;
  struct uffdio_register range = {.range.len = ws / 4, .mode = UFFDIO_REGISTER_MODE_WP};
  // The pager may be the first to register it.
  do {
    range.range.start = (uintptr_t)(own = raw_map(ws / 4));
    errno = 0;
  } while (ioctl(faults, UFFDIO_REGISTER, &range) != 0 && errno == EBUSY);
  CHECK_EQ(errno, 0);
  fill(own, ws / 4, 1);

  u8* cold = cold_map(ws / 2, 2);
  for (int round = 0; round < 8; round++) {
    usleep(50000);
    churn();
    VERIFY(cold, ws / 2, 2);
  }
  VERIFY(own, ws / 4, 1);
  return ok();
}
