// Hundreds of threads start and end, each freeing a cold block that another thread allocated.
#include "check.h"

enum { WAVE = 16, WAVES = 32, BLOCKS = WAVE * WAVES };

static u8* blocks[BLOCKS];
static size_t first, seed;

static void* worker(void* arg) {
  size_t i = first + (size_t)arg, size = ws / BLOCKS;
  if (blocks[i]) VERIFY(blocks[i], size, seed - BLOCKS + i);
  free(blocks[i]);
  fill(blocks[i] = heap(size), size, seed + i);
  return NULL;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  for (int round = 1; round <= 3; round++) {
    seed = round * BLOCKS;
    for (first = 0; first < BLOCKS; first += WAVE) in_threads(WAVE, worker);
  }
  return ok();
}
