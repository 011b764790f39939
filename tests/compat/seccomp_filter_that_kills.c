// A seccomp filter kills a process for the program's own calls only: fork works where socket is
// forbidden, and a process ends when the filter kills its only thread.
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

static void forbid(int call, unsigned action) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof code / sizeof *code, code};
  CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

static void lose_only_thread(const u8* p) {
  pid_t child = must_fork();
  if (child == 0) {
    forbid(SYS_getppid, SECCOMP_RET_KILL_THREAD);
    VERIFY(p, ws / 2, 1);
    getppid();
    FAIL("survived a forbidden call");
  }
  CHECK_EQ(WTERMSIG(wait_status(child)), SIGSYS);
}

static void fork_without_sockets(const u8* p) {
  forbid(SYS_socket, SECCOMP_RET_KILL_PROCESS);
  pid_t child = must_fork();
  VERIFY(p, ws / 2, 1);
  if (child == 0) _exit(0);
  WAIT_OK(child);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  if (syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(unsigned){SECCOMP_RET_KILL_PROCESS}) != 0)
    skip("seccomp filters");
  CHECK_EQ(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), 0);
  u8* p = cold_map(ws / 2, 1);
  lose_only_thread(p);
  fork_without_sockets(p);
  return ok();
}
