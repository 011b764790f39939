// MADV_DONTNEED zeroes cold, clean and dirty pages alike; their old contents never come back.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_map(ws, 1);
  size_t stride = 32 * PAGE, hole = 5 * PAGE;
  for (size_t off = 0; off < ws; off += stride) {
    if (off / stride % 3 == 1) VERIFY_AT(p, off, hole, 1);
    if (off / stride % 3 == 2) fill_at(p, off, hole, 2);
    CHECK_EQ(madvise(p + off, hole, MADV_DONTNEED), 0);
  }
  for (int pass = 0; pass < 2; pass++) {
    for (size_t off = 0; off < ws; off += stride) {
      VERIFY_ZERO(p + off, hole);
      VERIFY_AT(p, off + hole, stride - hole, 1);
    }
  }
  return ok();
}
