// A process-directed signal that the program blocked waits for sigwait: no other thread takes it.
#include "check.h"

static void collect(void) {
  const int signals[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGPIPE, SIGCHLD, SIGRTMIN};
  for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signals[i]);
    CHECK_EQ(sigprocmask(SIG_BLOCK, &set, NULL), 0);
    CHECK_EQ(kill(getpid(), signals[i]), 0);
    usleep(5000);
    CHECK_EQ(sigtimedwait(&set, NULL, &(struct timespec){5, 0}), signals[i]);
    CHECK_EQ(sigprocmask(SIG_UNBLOCK, &set, NULL), 0);
  }
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws, 1);
  collect();
  pid_t child = must_fork();
  VERIFY(p, ws, 1);
  if (child == 0) {
    collect();
    _exit(0);
  }
  WAIT_OK(child);
  return ok();
}
