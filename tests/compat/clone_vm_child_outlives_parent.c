// A CLONE_VM child keeps the cold memory, and can map more, after the process that made it has ended.
// It is that child that prints "ok".
#include "check.h"

static u8 stack[64 << 10] __attribute__((aligned(16)));
static int alive[2];

static int outlive(void* cold) {
  close(alive[1]);
  CHECK_EQ(read(alive[0], &(char){0}, 1), 0);
  for (u64 seed = 2; seed < 4; seed++) {
    u8* fresh = map(MIB);
    fill(fresh, MIB, seed);
    VERIFY(cold, ws / 2, 1);
    VERIFY(fresh, MIB, seed);
    usleep(100000);  // By the second round the parent's end is no longer news.
  }
  return ok();
}

int main(int argc, char** argv) {
  setup(argc, argv);
  // The job's figures are written when this process ends, so it has to fetch pages too.
  VERIFY(cold_map(ws / 2, 4), ws / 2, 4);
  u8* p = cold_map(ws / 2, 1);
  CHECK_EQ(pipe(alive), 0);
  CHECK(clone(outlive, stack + sizeof stack, CLONE_VM | SIGCHLD, p) > 0);
  _exit(0);
}
