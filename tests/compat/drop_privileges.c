// After giving up root a process keeps its cold memory, pages new memory and forks.
#include "check.h"

#include <grp.h>

enum { NOBODY = 65534 };

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* before = cold_heap(ws / 2, 1);
  if (setgroups(0, NULL) != 0 || setgid(NOBODY) != 0 || setuid(NOBODY) != 0) skip("cannot change user");
  CHECK_EQ(setuid(0), -1);
  u8* after = cold_map(ws / 2, 2);
  pid_t child = must_fork();
  VERIFY(before, ws / 2, 1);
  VERIFY(after, ws / 2, 2);
  make_cold(after, ws / 2, child + 3);
  VERIFY(after, ws / 2, child + 3);
  if (child == 0) _exit(0);
  WAIT_OK(child);
  return ok();
}
