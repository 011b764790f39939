// Read-only pages can be evicted and fetched, stay read-only, and track writes once writable.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = map(ws);
  fill(p, ws, 1);
  CHECK_EQ(mprotect(p, ws, PROT_READ), 0);
  churn();
  VERIFY(p, ws, 1);
  for (size_t off = 0; off < ws; off += MIB) CHECK(!writable(p + off));
  for (size_t off = 0; off < ws; off += MIB) {
    VERIFY_AT(p, off, MIB, 1);
    CHECK_EQ(mprotect(p + off, MIB, RW), 0);
    fill_at(p, off, MIB, 2);
    CHECK_EQ(mprotect(p + off, MIB, PROT_READ), 0);
  }
  VERIFY(p, ws, 2);
  return ok();
}
