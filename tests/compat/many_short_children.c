// Two hundred children, eight at a time, each see their own snapshot and exhaust nothing.
#include "check.h"

enum { BATCH = 8, BATCHES = 25 };

int main(int argc, char** argv) {
  setup(argc, argv);
  u8 *p = cold_heap(ws / 2, 1), *stamp = heap(PAGE);
  u64 state = 1;
  for (int batch = 0; batch < BATCHES; batch++) {
    pid_t children[BATCH];
    for (int i = 0; i < BATCH; i++) {
      size_t off = rnd(&state, ws / 2 - 4 * PAGE);
      fill(stamp, PAGE, state);
      if ((children[i] = must_fork()) != 0) continue;
      if (i == 0) _exit(0);  // Gone before it touches anything.
      VERIFY(stamp, PAGE, state);
      VERIFY_AT(p, off, 4 * PAGE, 1);
      fill_at(p, off, 4 * PAGE, 2);
      _exit(0);
    }
    for (int i = 0; i < BATCH; i++) WAIT_OK(children[i]);
  }
  VERIFY(p, ws / 2, 1);
  return ok();
}
