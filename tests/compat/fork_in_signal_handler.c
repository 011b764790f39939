// A program with one thread can fork in a signal handler that has interrupted malloc or free.
#include "check.h"

static u8* cold;
static volatile sig_atomic_t forks;

static void fork_and_wait(int sig UNUSED, siginfo_t* info UNUSED, void* context UNUSED) {
  int error = errno;
  pid_t child = must_fork();
  if (child == 0) {
    VERIFY_AT(cold, forks * PAGE, PAGE, 1);
    _exit(0);
  }
  WAIT_OK(child);
  forks++;
  errno = error;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  cold = cold_map(ws / 2, 1);
  on_signal(SIGALRM, fork_and_wait, SA_RESTART);
  for (int round = 0; round < 40; round++) {
    ualarm(1000, 0);
    // Too large for a cache of the thread's own, so the allocator takes its locks.
    while (forks == round) free(heap(100000));
  }
  VERIFY(cold, ws / 2, 1);
  return ok();
}
