// A process stopped in mid-fault carries on after SIGCONT, and its parent can page meanwhile.
#include "check.h"

#include <sys/prctl.h>

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / 2;
  u8* p = cold_heap(size, 1);
  atomic_bool* done = (atomic_bool*)map_as(NULL, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS);
  pid_t child = must_fork();
  if (child == 0) {
    CHECK_EQ(prctl(PR_SET_PDEATHSIG, SIGKILL), 0);  // Never left stopped by a failed parent.
    for (u64 seed = 1; seed < 3 || !*done; seed++) {
      VERIFY(p, size, seed);
      fill(p, size, seed + 1);
    }
    _exit(0);
  }
  for (int round = 0; round < 20; round++) {
    int status;
    usleep(3000);
    CHECK_EQ(kill(child, SIGSTOP), 0);
    CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
    CHECK(WIFSTOPPED(status));
    if (round % 5 == 0) {
      churn();
      VERIFY(p, size, 1);
    }
    CHECK_EQ(kill(child, SIGCONT), 0);
  }
  *done = true;
  WAIT_OK(child);
  return ok();
}
