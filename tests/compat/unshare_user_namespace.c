// A program that started no thread can enter a new user namespace, which the kernel refuses to a
// process with a second thread.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws, 1);
  // A child made in a new namespace shows whether this machine allows them at all.
  pid_t probe = syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
  if (probe == 0) _exit(0);
  if (probe < 0) skip("user namespaces");
  WAIT_OK(probe);
  CHECK_EQ(unshare(CLONE_NEWUSER), 0);
  VERIFY(p, ws, 1);
  return ok();
}
