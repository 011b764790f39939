// Cold MADV_DONTFORK pages are absent in a child and MADV_WIPEONFORK pages are zero, until the
// advice is taken back. The parent keeps both.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t part = ws / 4;
  u8* p = cold_map(ws, 1);
  CHECK_EQ(madvise(p + part, part, MADV_DONTFORK), 0);
  if (madvise(p + 2 * part, part, MADV_WIPEONFORK) != 0) skip("MADV_WIPEONFORK");
  pid_t child = must_fork();
  if (child == 0) {
    CHECK(!readable(p + part));
    VERIFY(p, part, 1);
    VERIFY_ZERO(p + 2 * part, part);
    VERIFY_AT(p, 3 * part, part, 1);
    _exit(0);
  }
  WAIT_OK(child);
  CHECK_EQ(madvise(p + part, part, MADV_DOFORK), 0);
  CHECK_EQ(madvise(p + 2 * part, part, MADV_KEEPONFORK), 0);
  child = must_fork();
  VERIFY(p, ws, 1);
  if (child == 0) _exit(0);
  WAIT_OK(child);
  return ok();
}
