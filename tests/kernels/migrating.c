// migrating COMMAND...: runs a command while the kernel moves its pages back and forth between two NUMA
// nodes.
#include "check.h"

int main(int argc, char** argv) {
  CHECK(argc > 1);
  pid_t child = must_fork();
  if (child == 0) {
    execvp(argv[1], argv + 1);
    FAIL("cannot run %s", argv[1]);
  }
  int status = 0;
  unsigned rounds = 0;
  for (unsigned long from = 1; waitpid(child, &status, WNOHANG) == 0; from ^= 3) {
    rounds += syscall(SYS_migrate_pages, child, 3, &from, &(unsigned long){from ^ 3}) >= 0;
    usleep(50000);
  }
  if (rounds == 0) FAIL("no page could be migrated");
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
