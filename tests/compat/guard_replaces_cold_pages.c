// A guard discards what it covers, survives a fork and a move, and leaves zeros when it is removed.
#include "check.h"

enum { GUARD_INSTALL = 102, GUARD_REMOVE = 103 };

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t len = ws / 4, at = 64 * PAGE, guarded = 8 * PAGE;
  u8* p = cold_map(len, 1);
  if (madvise(p + at, guarded, GUARD_INSTALL) != 0) skip("guards");
  p = mremap(p, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, map(len));
  CHECK(p != MAP_FAILED);
  pid_t child = must_fork();
  VERIFY(p, at, 1);
  VERIFY_AT(p, at + guarded, len - at - guarded, 1);
  for (size_t off = at; off < at + guarded; off += PAGE) CHECK(!readable(p + off));
  CHECK_EQ(madvise(p + at, guarded, GUARD_REMOVE), 0);
  VERIFY_ZERO(p + at, guarded);
  if (child == 0) _exit(0);
  WAIT_OK(child);
  return ok();
}
