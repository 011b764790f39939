// A vfork child faults on its parent's cold pages, and its writes stay after it exits or execs.
#include "check.h"

__attribute__((noinline)) static void borrow(u8* p, u64 seed, bool exec) {
  pid_t child = vfork();
  if (child == 0) {
    VERIFY(p, ws, seed);
    fill(p, ws, seed + 1);
    if (exec) execl("/bin/sh", "sh", "-c", ":", NULL);
    _exit(exec ? 127 : 0);
  }
  CHECK(child > 0);
  WAIT_OK(child);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws, 1);
  borrow(p, 1, false);
  borrow(p, 2, true);
  VERIFY(p, ws, 3);
  return ok();
}
