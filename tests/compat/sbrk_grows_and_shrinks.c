// Memory from sbrk pages like any other, and pages given back with brk return as zeros.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  CHECK(sbrk(-(uintptr_t)sbrk(0) % PAGE) != (void*)-1);
  u8* p = sbrk(0);
  for (size_t off = 0; off < ws; off += MIB) {
    CHECK(sbrk(MIB) == p + off);
    fill_at(p, off, MIB, 1);
  }
  churn();
  CHECK_EQ(brk(p + ws / 2), 0);
  CHECK(sbrk(ws / 2) == p + ws / 2);
  VERIFY_ZERO(p + ws / 2, ws / 2);
  VERIFY(p, ws / 2, 1);
  return ok();
}
