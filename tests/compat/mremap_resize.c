// A cold mapping shrunk and regrown, in place or by moving, keeps its head and gains zeros.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_map(ws, 1);
  size_t head = ws / 4 + PAGE;
  CHECK(mremap(p, ws, head, 0) == p);
  CHECK(!readable(p + head));
  CHECK(mremap(p, head, ws, 0) == p);
  VERIFY_ZERO(p + head, ws - head);
  fill_at(p, head, ws - head, 2);
  churn();

  // The last page stays behind and blocks growth in place.
  u8* moved = mremap(p, ws - PAGE, ws + ws / 2, MREMAP_MAYMOVE);
  CHECK(moved != MAP_FAILED && moved != p);
  VERIFY(moved, head, 1);
  VERIFY_AT(moved, head, ws - PAGE - head, 2);
  VERIFY_ZERO(moved + ws - PAGE, ws / 2 + PAGE);
  VERIFY_AT(p, ws - PAGE, PAGE, 2);
  return ok();
}
