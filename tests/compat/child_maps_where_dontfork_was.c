// A child maps memory of its own over the hole that MADV_DONTFORK has left it, at once or after it has worked
// for a while. Nothing of farheap's may have moved in there.
#include "check.h"

static void check_empty(u8* hole, size_t size) {
  for (size_t off = 0; off < size; off += PAGE)
    CHECK(msync(hole + off, PAGE, MS_ASYNC) != 0 && errno == ENOMEM);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8 *p = cold_map(ws, 1), *hole = p + ws / 2;
  CHECK_EQ(madvise(hole, ws / 4, MADV_DONTFORK), 0);
  for (int passes = 0; passes <= 4; passes += 4) {
    pid_t child = must_fork();
    if (child == 0) {
      for (int i = 0; i < passes; i++) VERIFY(p, ws / 2, 1);
      check_empty(hole, ws / 4);
      VERIFY_ZERO(map_as(hole, ws / 4, RW, ANON | MAP_FIXED), ws / 4);
      VERIFY(p, ws / 2, 1);
      _exit(0);
    }
    WAIT_OK(child);
  }
  VERIFY(p, ws, 1);
  return ok();
}
