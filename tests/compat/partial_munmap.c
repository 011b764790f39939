// Holes punched in a cold mapping are inaccessible, come back as zeros, and spare the rest.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_map(ws, 1);
  size_t stride = 64 * PAGE, hole = 3 * PAGE;
  for (size_t off = 0; off < ws; off += stride) {
    CHECK_EQ(munmap(p + off, hole - 1), 0);  // Rounds up to whole pages.
    CHECK(!readable(p + off + hole - 1));
    CHECK(map_as(p + off, hole, RW, ANON | MAP_FIXED_NOREPLACE) == p + off);
  }
  CHECK_EQ(munmap(p + ws - PAGE, PAGE), 0);
  churn();
  for (size_t off = 0; off < ws; off += stride) {
    VERIFY_ZERO(p + off, hole);
    VERIFY_AT(p, off + hole, stride - hole - (off + stride == ws ? PAGE : 0), 1);
  }
  return ok();
}
