// MADV_DONTFORK holds in a child of the bare fork system call: its own child finds a hole in place of
// the cold pages, and zeros in what it maps there.
#include "check.h"

static void fork_without(u8* p, size_t len) {
  CHECK_EQ(madvise(p, len, MADV_DONTFORK), 0);
  pid_t child = must_fork();
  if (child == 0) {
    CHECK(map_as(p, MIB, RW, ANON | MAP_FIXED_NOREPLACE) == p);
    VERIFY_ZERO(p, MIB);
    _exit(0);
  }
  WAIT_OK(child);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_map(ws / 2, 1);
  pid_t child = syscall(SYS_fork);
  CHECK(child >= 0);
  if (child == 0) {
    fork_without(p, ws / 2);
    VERIFY(p, ws / 2, 1);
    _exit(0);
  }
  WAIT_OK(child);
  VERIFY(p, ws / 2, 1);
  return ok();
}
