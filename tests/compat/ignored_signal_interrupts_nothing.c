// Children end while the main thread makes mapping calls. Their SIGCHLD is ignored, so it interrupts no other
// thread's wait.
#include "check.h"

#include <sys/epoll.h>

static atomic_int interruptions;

static void* wait_for_ever(void* unused) {
  const int poller = epoll_create1(0);
  for (struct epoll_event event; epoll_wait(poller, &event, 1, -1) < 0;) interruptions++;
  return unused;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* memory = cold_map(ws / 2, 1);
  spawn(wait_for_ever, 0);
  for (int round = 0; round < 20; round++) {
    const pid_t child = must_fork();
    if (child == 0) _exit(usleep(20000));
    while (waitpid(child, NULL, WNOHANG) == 0) CHECK_EQ(munmap(map(MIB), MIB), 0);
  }
  VERIFY(memory, ws / 2, 1);
  CHECK_EQ(interruptions, 0);
  return ok();
}
