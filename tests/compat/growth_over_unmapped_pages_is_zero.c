// A mapping that grows over addresses which were just unmapped finds zeros there, although that raises no
// event.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t half = ws / 8;
  u8* p = map(2 * half);
  for (u64 round = 1; round <= 4; round++) {
    make_cold(p, 2 * half, round);
    if (round % 2)
      CHECK_EQ(munmap(p + half, half), 0);
    else
      CHECK(mremap(p, 2 * half, half, 0) == p);
    CHECK(mremap(p, half, 2 * half, 0) == p);
    VERIFY_ZERO(p + half, half);
    VERIFY(p, half, round);
  }
  return ok();
}
