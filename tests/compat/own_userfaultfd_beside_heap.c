// The program serves a mapping with a userfaultfd of its own, and touches the private memory just below.
// The kernel would let the pager fill the program's mapping too, and zeros would then hide its data.
#include "check.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#define SERVED (256 * PAGE)

static int faults;

static void* serve(void* unused) {
  static u8 page[PAGE] __attribute__((aligned(PAGE)));
  fill(page, PAGE, 7);
  for (struct uffd_msg fault; read(faults, &fault, sizeof fault) == sizeof fault;) {
    struct uffdio_copy copy = {fault.arg.pagefault.address & -PAGE, (uintptr_t)page, PAGE};
    CHECK_EQ(ioctl(faults, UFFDIO_COPY, &copy), 0);
  }
  return unused;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
  if (faults < 0 || ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) != 0) skip("userfaultfd");
  spawn(serve, 0);
  u8* cold = cold_map(ws / 2, 1);
  churn_until_far(cold);
  VERIFY(cold, ws / 2, 1);

  // The pager fills ahead in runs, so the sizes put the edge at different places in a run.
  for (size_t size = MIB + PAGE; size < 2 * MIB; size += 37 * PAGE) {
    u8* below = map(size + SERVED);
    u8* served = map_as(below + size, SERVED, RW, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED);
    struct uffdio_register range = {{(uintptr_t)served, SERVED}, UFFDIO_REGISTER_MODE_MISSING};
    CHECK_EQ(ioctl(faults, UFFDIO_REGISTER, &range), 0);
    fill(below, size, 2);
    for (size_t at = 0; at < SERVED; at += PAGE) VERIFY(served + at, PAGE, 7);
    VERIFY(below, size, 2);
  }
  return ok();
}
