// The program may take any descriptor number with dup2; nobody else then uses or closes it.
#include "check.h"

enum { SPAN = 2048 };

// The lowest and the highest SPAN numbers.
static int next_fd(int fd, int end) { return fd == SPAN && end > 2 * SPAN ? end - SPAN : fd + 1; }

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws, 1);
  int file = temp_file(0), end = getdtablesize();
  if (end > 1 << 20) end = 1 << 20;
  for (int fd = 3; fd < end; fd = next_fd(fd, end)) CHECK_EQ(dup2(file, fd), fd);
  VERIFY(p, ws, 1);
  u8* fresh = cold_map(ws / 2, 2);
  VERIFY(fresh, ws / 2, 2);
  CHECK_EQ(lseek(file, 0, SEEK_END), 0);
  off_t written = 0;
  for (int fd = 3; fd < end; fd = next_fd(fd, end), written++) post(fd);
  CHECK_EQ(lseek(file, 0, SEEK_END), written);
  return ok();
}
