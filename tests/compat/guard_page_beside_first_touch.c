// A MADV_GUARD_INSTALL page still faults after the pages before it have been filled.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = map(ws);
  if (madvise(p + 100 * PAGE, PAGE, 102 /* MADV_GUARD_INSTALL */) != 0) skip("guards");
  fill(p, 100 * PAGE, 1);
  CHECK(!readable(p + 100 * PAGE));
  churn_until_far(p);
  VERIFY(p, 100 * PAGE, 1);
  return ok();
}
