// Each of five generations rewrites one stripe, sees its ancestors' stripes, and never sees
// those of its descendants.
#include "check.h"

enum { GENERATIONS = 5, STRIPES = 8 };

static void verify_generation(u8* p, size_t generation) {
  for (size_t page = 0; page < ws / 2 / PAGE; page++) {
    size_t stripe = page % STRIPES;
    VERIFY_AT(p, page * PAGE, PAGE, stripe <= generation ? stripe + 2 : 1);
  }
}

static void live(u8* p, size_t generation) {
  for (size_t off = generation * PAGE; off < ws / 2; off += STRIPES * PAGE)
    fill_at(p, off, PAGE, generation + 2);
  churn();
  if (generation + 1 < GENERATIONS) {
    pid_t child = must_fork();
    if (child == 0) {
      live(p, generation + 1);
      _exit(0);
    }
    WAIT_OK(child);
  }
  verify_generation(p, generation);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  live(cold_map(ws / 2, 1), 0);
  return ok();
}
