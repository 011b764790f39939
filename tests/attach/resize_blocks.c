// resize_blocks MIB: frees, grows and shrinks large blocks of glibc's own heap at random, and forks now and
// then. Blocks grow over their freed neighbours, which raises no event.
#include "check.h"

enum { kBlocks = 24 };

int main(int argc, char** argv) {
  setup(argc, argv);
  mallopt(M_MMAP_THRESHOLD, 256 << 10);
  u8* blocks[kBlocks] = {0};
  size_t sizes[kBlocks] = {0};
  u64 state = getpid(), seeds[kBlocks] = {0};
  for (u64 step = 1; step <= 1500; step++) {
    const size_t i = rnd(&state, kBlocks), size = MIB / 2 + rnd(&state, 2 * ws / kBlocks) / 8 * 8;
    if (rnd(&state, 3) == 0) {
      free(blocks[i]);
      blocks[i] = NULL, sizes[i] = 0;
      continue;
    }
    if (blocks[i] == NULL) seeds[i] = step;
    CHECK((blocks[i] = realloc(blocks[i], size)) != NULL);
    if (size > sizes[i] + 2 * PAGE) VERIFY_ZERO(blocks[i] + size - PAGE, PAGE);
    VERIFY(blocks[i], size < sizes[i] ? size : sizes[i], seeds[i]);
    if (size > sizes[i]) fill_at(blocks[i], sizes[i], size - sizes[i], seeds[i]);
    sizes[i] = size;
    if (step % 100 != 0) continue;
    const pid_t child = must_fork();
    for (size_t each = 0; child == 0 && each < kBlocks; each++)
      VERIFY(blocks[each], sizes[each], seeds[each]);
    if (child == 0) _exit(0);
    WAIT_OK(child);
  }
  return ok();
}
