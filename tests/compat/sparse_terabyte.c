// A terabyte MAP_NORESERVE mapping costs only what is touched, to use, to fork and to unmap.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = (size_t)1 << 40, island = 16 * PAGE, count = ws / island;
  size_t stride = size / count / PAGE * PAGE;
  u8* p = mmap(NULL, size, RW, ANON | MAP_NORESERVE, -1, 0);
  if (p == MAP_FAILED && syscall(SYS_mmap, NULL, size, RW, ANON | MAP_NORESERVE, -1L, 0L) == -1)
    skip("the kernel refuses a terabyte");
  CHECK(p != MAP_FAILED);
  for (size_t i = 0; i < count; i++) fill_at(p, i * stride, island, 1);
  churn();
  pid_t child = must_fork();
  for (size_t i = 0; i < count; i++) {
    VERIFY_AT(p, i * stride, island, 1);
    VERIFY_ZERO(p + i * stride + island, PAGE);
  }
  CHECK_EQ(munmap(p, size), 0);
  if (child == 0) _exit(0);
  WAIT_OK(child);
  return ok();
}
