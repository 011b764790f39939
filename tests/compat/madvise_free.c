// After MADV_FREE a page holds its old contents or zeros, and a later write always sticks.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_map(ws, 1);
  for (size_t off = 0; off < ws / 2; off += MIB) {
    if (off / MIB % 2) VERIFY_AT(p, off, MIB, 1);
    if (madvise(p + off, MIB, MADV_FREE) != 0) skip("MADV_FREE");
    for (size_t page = off; page < off + MIB; page += PAGE) p[page] = 0x5a;
  }
  churn();
  for (size_t off = 0; off < ws / 2; off += PAGE) {
    CHECK_EQ(p[off], 0x5a);
    u64 seed = *(u64*)(p + off + 8) ? 1 : 0;
    VERIFY_AT(p, off + 1, PAGE - 1, seed);
  }
  VERIFY_AT(p, ws / 2, ws / 2, 1);
  return ok();
}
