// MREMAP_FIXED carries cold, clean and dirty pages over a cold target, whose contents vanish.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / 2, skew = 5 * PAGE;
  u8 *from = cold_map(size, 1), *target = cold_map(ws, 2);
  VERIFY(from, MIB, 1);
  fill_at(from, size - MIB, MIB, 3);
  u8* to = mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target + skew);
  CHECK(to == target + skew);
  CHECK(!readable(from));
  fill(to, MIB, 4);  // These pages were clean before the move.
  churn();
  VERIFY(to, MIB, 4);
  VERIFY_AT(to, MIB, size - 2 * MIB, 1);
  VERIFY_AT(to, size - MIB, MIB, 3);
  VERIFY(target, skew, 2);
  VERIFY_AT(target, skew + size, size - skew, 2);
  return ok();
}
