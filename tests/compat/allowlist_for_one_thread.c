// With one thread, glibc's heap needs only four system calls. A sandbox that allows no more can go on
// allocating, whether it kills for all advice or only for that which glibc never gives.
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define ALLOW(value) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void work_in_sandbox(int allowed_advice) {
  u8* old = cold_heap(ws / 2, 1);
  struct sock_filter code[] = {
      LOAD(nr),
      ALLOW(SYS_brk),
      ALLOW(SYS_mmap),
      ALLOW(SYS_munmap),
      ALLOW(SYS_mremap),
      ALLOW(SYS_write),
      ALLOW(SYS_exit_group),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
      LOAD(args[2]),
      ALLOW(allowed_advice),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof code / sizeof *code, code}))
    _exit(77);
  for (u64 seed = 2; seed < 6; seed++) {
    u8* fresh = calloc(seed, ws / 4);
    VERIFY_ZERO(fresh, ws / 4);
    fill(fresh, ws / 4, seed);
    CHECK((old = realloc(old, seed * ws / 2)) != NULL);
    VERIFY(old, ws / 2, 1);
    VERIFY(fresh, ws / 4, seed);
    free(fresh);
  }
  exit(0);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  CHECK_EQ(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), 0);
  const int advice[] = {-1, MADV_DONTNEED};
  for (int i = 0; i < 2; i++) {
    pid_t child = must_fork();
    if (child == 0) work_in_sandbox(advice[i]);
    int status = wait_status(child);
    if (status == W_EXITCODE(77, 0)) skip("seccomp filters");
    CHECK_EQ(status, 0);
  }
  return ok();
}
