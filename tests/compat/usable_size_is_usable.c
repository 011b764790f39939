// All malloc_usable_size bytes of a block belong to it, and the answer is the same when cold.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t count = ws / 10000;

  struct block {
    u8* p;
    size_t usable;
  }* blocks = (struct block*)heap(count * sizeof *blocks);

  u64 state = 1;
  for (size_t i = 0; i < count; i++) {
    size_t size = 1 + rnd(&state, (size_t)1 << rnd(&state, 18));
    blocks[i].p = heap(size);
    blocks[i].usable = malloc_usable_size(blocks[i].p);
    CHECK(blocks[i].usable >= size);
    fill(blocks[i].p, blocks[i].usable, i + 1);
  }
  churn();
  for (size_t i = 0; i < count; i++) {
    CHECK_EQ(malloc_usable_size(blocks[i].p), blocks[i].usable);
    VERIFY(blocks[i].p, blocks[i].usable, i + 1);
    free(blocks[i].p);
  }
  CHECK_EQ(malloc_usable_size(NULL), 0);
  return ok();
}
