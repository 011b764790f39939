// Nothing a child writes, discards or frees shows in its parent, nor does the child's exit.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8 *block = cold_heap(ws / 2, 1), *mapping = cold_map(ws / 2, 2);
  VERIFY(block, MIB, 1);  // Clean and resident at the fork.
  pid_t child = must_fork();
  if (child == 0) {
    fill(block, ws / 2, 3);
    CHECK_EQ(madvise(mapping, ws / 4, MADV_DONTNEED), 0);
    CHECK_EQ(munmap(mapping + ws / 4, ws / 4), 0);
    churn();
    VERIFY(block, ws / 2, 3);
    VERIFY_ZERO(mapping, ws / 4);
    free(block);
    exit(0);
  }
  WAIT_OK(child);
  churn();
  VERIFY(block, ws / 2, 1);
  VERIFY(mapping, ws / 2, 2);
  return ok();
}
