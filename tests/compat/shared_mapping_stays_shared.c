// MAP_SHARED anonymous memory is still shared across fork under pressure; private memory is not.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / 2;
  u8* private = cold_map(size, 1);
  u8* shared = make_cold(map_as(NULL, size, RW, MAP_SHARED | MAP_ANONYMOUS), size, 2);
  pid_t child = must_fork();
  if (child == 0) {
    VERIFY(shared, size, 2);
    fill(private, size, 3);
    make_cold(shared, size, 4);
    _exit(0);
  }
  WAIT_OK(child);
  CHECK_EQ(madvise(shared, size, MADV_DONTNEED), 0);  // Discards nothing in shared memory.
  VERIFY(shared, size, 4);
  VERIFY(private, size, 1);
  return ok();
}
