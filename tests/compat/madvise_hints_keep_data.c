// Huge-page advice and the other hints never change contents, whether pages are cold or not.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  const int hints[] = {MADV_HUGEPAGE,       MADV_WILLNEED,          MADV_SEQUENTIAL, MADV_RANDOM,
                       MADV_COLD,           MADV_PAGEOUT,           MADV_DONTDUMP,   MADV_POPULATE_READ,
                       MADV_POPULATE_WRITE, 25 /* MADV_COLLAPSE */, MADV_NOHUGEPAGE};
  u8* p = map(ws);
  if (madvise(p, ws, MADV_HUGEPAGE) != 0) skip("MADV_HUGEPAGE");
  make_cold(p, ws, 1);
  for (size_t i = 0; i < sizeof hints / sizeof *hints; i++) {
    size_t off = i % 4 * (ws / 4);
    VERIFY_AT(p, off + MIB, PAGE, 1);    // A huge page's range with one small page present.
    madvise(p + off, ws / 4, hints[i]);  // A kernel may decline any hint.
    VERIFY_AT(p, off, ws / 4, 1);
  }
  VERIFY(p, ws, 1);
  return ok();
}
