// The program registers private memory with a userfaultfd of its own before the pager has found it. The pager
// would never hear of faults there, so it must leave those pages alone.
#include "check.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

enum { PLACES = 64, SMALL = 16 * PAGE };

static int faults;

// Maps and fills memory that `faults` serves. It tries again if the pager was the first to register it.
static u8* own_map(void* at, size_t size) {
  struct uffdio_register range = {.range.len = size, .mode = UFFDIO_REGISTER_MODE_WP};
  do {
    range.range.start = (uintptr_t)raw_map(at, size);
    errno = 0;
  } while (ioctl(faults, UFFDIO_REGISTER, &range) != 0 && errno == EBUSY);
  CHECK_EQ(errno, 0);
  fill((u8*)range.range.start, size, 1);
  return (u8*)range.range.start;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
  if (faults < 0 || ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) != 0) skip("userfaultfd");
  u8* own = own_map(NULL, ws / 4);
  // These replace paged memory, and may be registered before the pager has looked at what is there now.
  u8* paged = cold_map(2 * PLACES * SMALL, 3);
  for (size_t i = 0; i < PLACES; i++) {
    fill(paged + 2 * i * SMALL, SMALL, 4);
    own_map(paged + 2 * i * SMALL, SMALL);
  }

  u8* cold = cold_map(ws / 2, 2);
  for (int round = 0; round < 8; round++) {
    usleep(50000);
    churn();
    VERIFY(cold, ws / 2, 2);
  }
  VERIFY(own, ws / 4, 1);
  for (size_t i = 0; i < PLACES; i++) VERIFY(paged + 2 * i * SMALL, SMALL, 1);
  return ok();
}
