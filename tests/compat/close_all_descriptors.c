// Closing every descriptor above 2, by any means, loses no memory and does not stop paging.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws / 2, 1);
  for (int way = 0; way < 4; way++) {
    int mine = open("/dev/null", O_RDONLY);
    CHECK(mine > 2);
    if (way == 0)
      for (int fd = 3, end = getdtablesize(); fd < end && fd < 1 << 20; fd++) close(fd);
    if (way == 1) closefrom(3);
    if (way == 2 && close_range(3, ~0U, 0) != 0) skip("close_range");
    if (way == 3) CHECK_EQ(syscall(SYS_close_range, 3, ~0U, 0), 0);
    CHECK_EQ(fcntl(mine, F_GETFD), -1);
    VERIFY(p, ws / 2, way + 1);
    free(p);
    p = cold_heap(ws / 2, way + 2);
  }
  pid_t child = must_fork();
  VERIFY(p, ws / 2, 5);
  if (child == 0) _exit(0);
  WAIT_OK(child);
  return ok();
}
