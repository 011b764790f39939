// Threads grow cold blocks side by side while the process forks. No byte changes, memory that they leave is
// usable again, and the mappings do not pile up.
#include "check.h"

static size_t mappings(void) {
  size_t lines = 0;
  FILE* maps = fopen("/proc/self/maps", "r");
  CHECK(maps != NULL);
  for (int c; (c = getc(maps)) != EOF;) lines += c == '\n';
  fclose(maps);
  return lines;
}

static void* grow(void* index) {
  u64 state = (uintptr_t)index;
  for (u64 round = 1; round <= 12; round++) {
    u64 seed = round * 10 + (uintptr_t)index;
    size_t size = 0;
    u8* p = NULL;
    while (size < ws / 4) {
      size_t grown = size + size / 2 + 1 + rnd(&state, MIB / 4);
      CHECK((p = realloc(p, grown)) != NULL);
      fill_at(p, size, grown - size, seed);
      size = grown;
    }
    u8* zeros = calloc(1, size / 4);
    VERIFY_ZERO(zeros, size / 4);
    free(zeros);
    if (index == NULL && round % 4 == 0) {
      pid_t child = must_fork();
      if (child == 0) {
        VERIFY(realloc(p, 4 * size), size, seed);
        _exit(0);
      }
      WAIT_OK(child);
    }
    VERIFY(p, size, seed);
    free(p);
  }
  return NULL;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  in_threads(3, grow);
  size_t before = mappings();
  in_threads(3, grow);
  CHECK(mappings() < before + 40);
  return ok();
}
