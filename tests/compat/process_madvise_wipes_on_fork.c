// Since Linux 6.13, process_madvise takes any advice for the caller's own memory.
#include "check.h"

static void advise(void* p, size_t len, int advice) {
  int self = syscall(SYS_pidfd_open, getpid(), 0);
  if (syscall(SYS_process_madvise, self, &(struct iovec){p, len}, 1, advice, 0) != (long)len)
    skip("process_madvise");
}

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t len = ws / 4;
  u8* p = cold_map(len, 1);
  advise(p, len, MADV_WIPEONFORK);
  pid_t child = must_fork();
  if (child == 0) VERIFY_ZERO(p, len), _exit(0);
  WAIT_OK(child);
  VERIFY(p, len, 1);
  return ok();
}
