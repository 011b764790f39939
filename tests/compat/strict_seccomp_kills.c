// A process in strict seccomp mode can use the heap that it has, and ends by SIGKILL for any other call.
#include "check.h"

#include <linux/seccomp.h>

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws / 2, 1);
  int done[2];
  CHECK_EQ(pipe(done), 0);
  pid_t child = must_fork();
  if (child == 0) {
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 0, NULL) != 0) _exit(77);
    VERIFY(p, ws / 2, 1);
    free(heap(100));
    post(done[1]);
    getppid();
    syscall(SYS_exit, 1);
  }
  close(done[1]);
  int status = wait_status(child);
  if (status == W_EXITCODE(77, 0)) skip("strict seccomp");
  CHECK_EQ(status, SIGKILL);
  await(done[0]);
  return ok();
}
