// crash HOW: fills 32 MiB with one byte, says "ready" and its soft limit on core dumps, and crashes at the
// end of its input. HOW is:
//   plain    by a bad pointer
//   blocked  the same with SIGSEGV blocked, so that no handler runs
//   late     the same, and it has only just allowed dumps
//   thread   by abort in a thread, while the main one has every signal blocked and is about to end
//   waiting  by a SIGQUIT that it lets in only during sigsuspend
//   child    not at all: it halves its limit, and runs a shell that says its own
#include "check.h"

static size_t count_present(u8* memory) {
  static u8 present[8192];
  CHECK_EQ(mincore(memory, sizeof present * PAGE, present), 0);
  size_t count = 0;
  for (size_t i = 0; i < sizeof present; i++) count += present[i] & 1;
  return count;
}

static void* give_up(void* unused) {
  abort();
  return unused;
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  const char how = argv[1][0];
  u8* memory = memset(map(32 * MIB), 0xa5, 32 * MIB);
  struct rlimit limit;
  CHECK_EQ(getrlimit(RLIMIT_CORE, &limit), 0);
  dprintf(STDOUT_FILENO, "ready %lld\n", (long long)limit.rlim_cur);
  CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  limit.rlim_cur /= 2;
  if (how == 'c') CHECK_EQ(setrlimit(RLIMIT_CORE, &limit), 0);
  if (how == 'c') return system("echo limit $(ulimit -c)");  // NOLINT(cert-env33-c)
  limit.rlim_cur = limit.rlim_max;
  if (how == 'l') CHECK_EQ(setrlimit(RLIMIT_CORE, &limit), 0);
  sigset_t all;
  sigfillset(&all);
  if (how == 't') {
    sigprocmask(SIG_BLOCK, &all, NULL);
    spawn(give_up, 0);
    // Waits until the crash has begun to fetch.
    for (const size_t before = count_present(memory); count_present(memory) < before + 1024;) {
    }
    quick_exit(0);
  }
  if (how != 'p') sigprocmask(SIG_BLOCK, &all, NULL);
  if (how == 'w') return raise(SIGQUIT), sigsuspend(&(sigset_t){0}), 0;
  *(volatile int*)opaque(NULL) = 1;
  return 1;
}
