// Children of _Fork and of the bare fork and clone system calls, which run no atfork handlers,
// still get a snapshot of cold memory.
#include "check.h"

static pid_t bare_fork(int kind) {
  if (kind == 0) return _Fork();
#ifdef SYS_fork
  if (kind == 1) return syscall(SYS_fork);
#endif
  return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws / 2, 1);
  for (int kind = 0; kind < 3; kind++) {
    int go[2];
    CHECK_EQ(pipe(go), 0);
    pid_t child = bare_fork(kind);
    CHECK(child >= 0);
    if (child == 0) {
      close(go[1]);
      await(go[0]);
      VERIFY(p, ws / 2, kind + 1);
      fill(p, ws / 2, 99);
      VERIFY(p, ws / 2, 99);
      _exit(0);
    }
    make_cold(p, ws / 2, kind + 2);
    post(go[1]);
    WAIT_OK(child);
    VERIFY(p, ws / 2, kind + 2);
  }
  return ok();
}
