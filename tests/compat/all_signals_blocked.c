// Paging needs no signal: it works with all of them blocked, sends none and installs no handler.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  sigset_t all, pending;
  sigfillset(&all);
  CHECK_EQ(sigprocmask(SIG_SETMASK, &all, NULL), 0);
  u8* p = cold_heap(ws, 1);
  VERIFY(p, ws, 1);
  CHECK_EQ(sigpending(&pending), 0);
  for (int sig = 1; sig <= SIGRTMAX; sig++) {
    struct sigaction action;
    if (sigaction(sig, NULL, &action) != 0) continue;  // Reserved by the C library.
    if (sigismember(&pending, sig)) FAIL("signal %d is pending", sig);
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) FAIL("signal %d has a handler", sig);
  }
  return ok();
}
