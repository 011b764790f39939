// realloc keeps every byte when the kernel moves one part of a block and refuses the next.
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))

static void fail_moves_shorter_than(unsigned bytes) {
  struct sock_filter code[] = {
      LOAD(nr),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mremap, 0, 5),
      LOAD(args[3]),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, MREMAP_MAYMOVE, 0, 3),
      LOAD(args[1]),
      BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, bytes, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOMEM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof code / sizeof *code, code}))
    skip("seccomp filters");
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws, 1);
  // This advice makes the block's last quarter a mapping of its own.
  CHECK_EQ(madvise((void*)((uintptr_t)(p + ws / 4 * 3) & -PAGE), ws / 4, MADV_RANDOM), 0);
  fail_moves_shorter_than(ws / 2);
  for (size_t size = 16 * ws; size <= 64 * ws; size *= 4) {
    CHECK((p = realloc(p, size)) != NULL);
    VERIFY(p, ws, 1);
  }
  free(p);
  VERIFY_ZERO(calloc(2, ws), 2 * ws);
  return ok();
}
