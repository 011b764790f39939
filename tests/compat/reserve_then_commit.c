// Pieces of a PROT_NONE reservation committed with mprotect page normally, and keep their
// contents through a spell of PROT_NONE.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t pieces = ws / MIB;
  u8* p = map_as(NULL, 4 * ws, PROT_NONE, ANON | MAP_NORESERVE);
  for (size_t i = 0; i < pieces; i++) {
    u8* piece = p + 4 * i * MIB;
    CHECK(!readable(piece));
    CHECK_EQ(mprotect(piece, MIB, RW), 0);
    VERIFY_ZERO(piece, MIB);
    fill(piece, MIB, i + 1);
    if (i % 2) CHECK_EQ(mprotect(piece, MIB, PROT_NONE), 0);
  }
  churn();
  for (size_t i = 0; i < pieces; i++) {
    u8* piece = p + 4 * i * MIB;
    CHECK_EQ(readable(piece), i % 2 == 0);
    CHECK_EQ(mprotect(piece, MIB, RW), 0);
    VERIFY(piece, MIB, i + 1);
    CHECK(!readable(piece + MIB));
  }
  return ok();
}
