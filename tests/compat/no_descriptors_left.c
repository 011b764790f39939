// Paging, mapping and fork all work with a tiny RLIMIT_NOFILE that is completely used up.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* before = cold_heap(ws / 2, 1);
  CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){8, 8}), 0);
  while (dup(STDERR_FILENO) >= 0) continue;
  CHECK_EQ(errno, EMFILE);
  u8* after = cold_map(ws / 2, 2);
  pid_t child = must_fork();
  VERIFY(before, ws / 2, 1);
  VERIFY(after, ws / 2, 2);
  if (child == 0) _exit(0);
  WAIT_OK(child);
  return ok();
}
