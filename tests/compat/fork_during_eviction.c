// Pages that are on their way out at the moment of a fork reach the child with their last value.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / 4;
  u8* p = cold_heap(size, 1);
  churn_start();
  for (u64 seed = 2; seed < 8; seed++) {
    fill(p, size, seed);
    pid_t child = must_fork();
    if (child == 0) {
      VERIFY(p, size, seed);
      _exit(0);
    }
    VERIFY(p, size, seed);
    fill(p, size, seed + 100);
    WAIT_OK(child);
  }
  churn_stop();
  return ok();
}
