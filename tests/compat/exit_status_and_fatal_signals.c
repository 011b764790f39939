// Children that exit, crash or are killed in mid-fault report the usual status and cost their
// parent nothing.
#include "check.h"

enum { EXIT, ABORT, UNMAPPED, READ_ONLY, KILLED, WAYS };

int main(int argc, char** argv) {
  setup(argc, argv);
  const int expected[WAYS] = {W_EXITCODE(42, 0), SIGABRT, SIGSEGV, SIGSEGV, SIGKILL};
  CHECK_EQ(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), 0);
  u8* p = cold_map(ws, 1);
  for (int way = 0; way < WAYS; way++) {
    pid_t child = must_fork();
    if (child == 0) {
      VERIFY(p, MIB, 1);
      if (way == EXIT) exit(42);
      if (way == ABORT) abort();
      if (way == UNMAPPED) CHECK_EQ(munmap(p, ws), 0);
      if (way == READ_ONLY) CHECK_EQ(mprotect(p, ws, PROT_READ), 0);
      for (u64 seed = 2; seed < 1000; seed++) fill(p, ws, seed);
      _exit(0);
    }
    if (way == KILLED) {
      usleep(30000);
      CHECK_EQ(kill(child, SIGKILL), 0);
    }
    CHECK_EQ(wait_status(child) & ~WCOREFLAG, expected[way]);
  }
  VERIFY(p, ws, 1);
  return ok();
}
