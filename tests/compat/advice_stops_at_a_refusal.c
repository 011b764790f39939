// madvise works through its mappings in order, and stops at the first that refuses.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t len = ws / 8;
  u8* p = cold_map(3 * len, 1);
  map_as(p + len, len, RW, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED);
  CHECK(madvise(p + len, 2 * len, MADV_FREE) == -1 && errno == EINVAL);
  CHECK(madvise(p, 3 * len, MADV_WIPEONFORK) == -1 && errno == EINVAL);
  pid_t child = must_fork();
  VERIFY(p, len, child == 0 ? 0 : 1);
  VERIFY_AT(p, 2 * len, len, 1);
  if (child == 0) _exit(0);
  WAIT_OK(child);
  return ok();
}
