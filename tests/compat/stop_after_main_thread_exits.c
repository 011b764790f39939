// SIGSTOP stops a process whose threads evict and unmap, also once its first thread has exited
// and it may not be traced.
#include "check.h"

#include <sys/prctl.h>

static void* unmap_loop(void* arg) {
  for (;;) {
    u8* p = map(4 * PAGE);
    p[0] = 1;
    munmap(p, 4 * PAGE);
  }
  return arg;
}

static void* write_loop(void* arg) {
  u8* p = map(ws);
  for (u64 state = (u64)arg;;) p[rnd(&state, ws)] = 1;
  return arg;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  pid_t child = must_fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);  // Which keeps an ordinary user's pager from opening its memory.
    spawn(write_loop, 1), spawn(write_loop, 2), spawn(unmap_loop, 0);
    pthread_exit(NULL);
  }
  time_t end = time(NULL) + 5;
  for (int round = 0; time(NULL) < end; round++) {
    usleep(round ? 3000 : 500000);
    kill(child, SIGSTOP);
    int status, waited = 0;
    while (waitpid(child, &status, WUNTRACED | WNOHANG) == 0) {
      usleep(1000);
      if (++waited < 6000) continue;
      kill(child, SIGKILL);
      FAIL("round %d: not stopped after 6 s", round);
    }
    CHECK(WIFSTOPPED(status));
    kill(child, SIGCONT);
  }
  kill(child, SIGKILL);
  VERIFY(cold_heap(ws, 1), ws, 1);
  return ok();
}
