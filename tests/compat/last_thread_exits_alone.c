// A process ends, with that status, when its last thread calls exit and not exit_group, even if it or
// its parent once had other threads.
#include "check.h"

static void* nothing(void* arg) { return arg; }

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_map(ws / 2, 1);
  join(spawn(nothing, 0));
  for (int own_threads = 0; own_threads < 2; own_threads++) {
    pid_t child = must_fork();
    if (child == 0) {
      if (own_threads) join(spawn(nothing, 0));
      VERIFY(p, ws / 2, 1);
      syscall(SYS_exit, 7);
    }
    CHECK_EQ(wait_status(child), W_EXITCODE(7, 0));
  }
  return ok();
}
