// New descriptors count up from 3, before and after paging and in a child, and a closed standard
// input is the next one handed out. The runner passes on only 0, 1 and 2.
#include "check.h"

static void expect_from_three(void) {
  for (int fd = 3; fd < 40; fd++) CHECK_EQ(open("/dev/null", O_RDONLY), fd);
  for (int fd = 3; fd < 40; fd++) CHECK_EQ(close(fd), 0);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  expect_from_three();
  CHECK_EQ(close(0), 0);
  u8* p = cold_heap(ws, 1);
  pid_t child = must_fork();
  VERIFY(p, ws, 1);
  CHECK_EQ(open("/dev/null", O_RDONLY), 0);
  expect_from_three();
  if (child == 0) _exit(0);
  WAIT_OK(child);
  return ok();
}
