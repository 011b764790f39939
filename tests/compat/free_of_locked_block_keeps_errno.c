// free leaves errno alone even if part of the block is locked, so that its pages cannot be discarded.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  // The compiler assumes that a direct call keeps errno.
  void (*volatile release)(void*) = free;
  u8* p = cold_heap(ws, 1);
  if (mlock(p + ws / 2, PAGE) != 0) skip("RLIMIT_MEMLOCK is too low");
  VERIFY(p, ws, 1);
  errno = EDOM;
  release(p);
  CHECK_EQ(errno, EDOM);
  return ok();
}
