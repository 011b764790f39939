// glibc unmaps a large block, so a MADV_GUARD_INSTALL page in it ends when the block is freed.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = page_aligned_heap(ws);
  if (madvise(p + PAGE, PAGE, 102 /* MADV_GUARD_INSTALL */) != 0) skip("guards");
  free(p);
  p = page_aligned_heap(ws);
  CHECK(writable(p + PAGE));
  VERIFY(make_cold(p, ws, 1), ws, 1);
  return ok();
}
