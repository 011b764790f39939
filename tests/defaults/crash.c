// crash HOW: fills 32 MiB with one byte, says "ready" and its soft limit on core dumps, and crashes at the
// end of its input. HOW is:
//   plain    by a bad pointer
//   blocked  the same with SIGSEGV blocked, so that no handler runs
//   late     the same, and it has only just allowed dumps
//   child    not at all: it runs a shell that says its own limit
#include "check.h"

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  const char how = argv[1][0];
  memset(heap(32 * MIB), 0xa5, 32 * MIB);
  struct rlimit limit;
  CHECK_EQ(getrlimit(RLIMIT_CORE, &limit), 0);
  dprintf(STDOUT_FILENO, "ready %lld\n", (long long)limit.rlim_cur);
  CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  if (how == 'c') return system("echo limit $(ulimit -c)");  // NOLINT(cert-env33-c)
  limit.rlim_cur = limit.rlim_max;
  if (how == 'l') CHECK_EQ(setrlimit(RLIMIT_CORE, &limit), 0);
  sigset_t all;
  sigfillset(&all);
  if (how != 'p') sigprocmask(SIG_BLOCK, &all, NULL);
  *(volatile int*)opaque(NULL) = 1;
  return 1;
}
