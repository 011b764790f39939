// Fresh memory reads as zeros, and a write that follows the first read survives eviction.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = map(ws);
  for (size_t off = 0; off < ws; off += 2 * PAGE) {
    VERIFY_ZERO(p + off, 2 * PAGE);
    fill_at(p, off, PAGE, 1);
  }
  churn();
  for (size_t off = 0; off < ws; off += 2 * PAGE) {
    VERIFY_AT(p, off, PAGE, 1);
    VERIFY_ZERO(p + off + PAGE, PAGE);
    fill_at(p, off + PAGE, PAGE, 1);
  }
  churn();
  VERIFY(p, ws, 1);
  return ok();
}
