// A page fetched by a read and changed later, by one byte, is written out again; so is a page
// changed to all zeros.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_map(ws, 1);
  for (size_t chunk = 0; chunk < ws; chunk += MIB) {
    VERIFY_AT(p, chunk, MIB, 1);
    for (size_t off = chunk; off < chunk + MIB; off += 4 * PAGE) {
      p[off + PAGE - 1] ^= 0xff;
      memset(p + off + 2 * PAGE, 0, PAGE);
    }
  }
  churn();
  for (size_t off = 0; off < ws; off += 4 * PAGE) {
    p[off + PAGE - 1] ^= 0xff;
    VERIFY_AT(p, off, 2 * PAGE, 1);
    VERIFY_ZERO(p + off + 2 * PAGE, PAGE);
    VERIFY_AT(p, off + 3 * PAGE, PAGE, 1);
  }
  return ok();
}
