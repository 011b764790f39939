// A program has no children but those it made, and gets no SIGCHLD for any other.
#include "check.h"

static volatile int signals;

static void count(int sig UNUSED, siginfo_t* info UNUSED, void* context UNUSED) { signals++; }

static void expect_childless(void) {
  CHECK_EQ(waitpid(-1, NULL, WNOHANG | __WALL), -1);
  CHECK_EQ(errno, ECHILD);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  expect_childless();
  on_signal(SIGCHLD, count, SA_RESTART);
  u8* p = cold_heap(ws, 1);
  pid_t child = must_fork();
  VERIFY(p, ws, 1);
  if (child == 0) {
    expect_childless();
    _exit(0);
  }
  int status;
  CHECK_EQ(wait(&status), child);
  CHECK_EQ(status, 0);
  expect_childless();
  CHECK_EQ(signals, 1);
  return ok();
}
