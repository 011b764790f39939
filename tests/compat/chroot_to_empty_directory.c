// With no /proc, /dev or /tmp in reach a process keeps its cold memory, pages more and forks.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* before = cold_heap(ws / 2, 1);
  char directory[] = "/tmp/compat-chroot-XXXXXX";
  CHECK(mkdtemp(directory) != NULL);
  CHECK_EQ(chdir(directory), 0);
  CHECK_EQ(rmdir(directory), 0);
  if (chroot(".") != 0) skip("chroot");
  CHECK_EQ(access("/proc", F_OK), -1);
  u8* after = cold_map(ws / 2, 2);
  pid_t child = must_fork();
  VERIFY(before, ws / 2, 1);
  VERIFY(after, ws / 2, 2);
  if (child == 0) _exit(0);
  WAIT_OK(child);
  return ok();
}
