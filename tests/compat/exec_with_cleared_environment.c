// Clearing the environment breaks neither paging, nor a later fork, nor the program then exec'd.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws, 1);
  if (argc > 2) {
    CHECK(getenv("COMPAT_DROPPED") == NULL);
    VERIFY(p, ws, 1);
    return ok();
  }
  CHECK_EQ(setenv("COMPAT_DROPPED", "1", 1), 0);
  CHECK_EQ(clearenv(), 0);
  pid_t child = must_fork();
  VERIFY(p, ws, 1);
  if (child == 0) _exit(0);
  WAIT_OK(child);

  char mib[24];
  snprintf(mib, sizeof mib, "%zu", ws / MIB);
  execve("/proc/self/exe", (char*[]){argv[0], mib, "again", NULL}, (char*[]){NULL});
  FAIL("exec failed");
}
