// A daemon keeps its inherited memory, and can page more, after the original command has exited.
// It is the daemon that prints "ok".
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws, 1);
  VERIFY(p, ws, 1);
  int alive[2];
  CHECK_EQ(pipe(alive), 0);
  if (must_fork() != 0) return 0;
  CHECK(setsid() > 0);
  if (must_fork() != 0) _exit(0);
  alarm(100);  // Outside the runner's process group, so it bounds its own life.
  close(alive[1]);
  CHECK_EQ(read(alive[0], &(char){0}, 1), 0);
  usleep(300000);
  VERIFY(p, ws, 1);
  make_cold(p, ws, 2);
  VERIFY(p, ws, 2);
  return ok();
}
