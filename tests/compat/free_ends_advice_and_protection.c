// MADV_WIPEONFORK, MADV_DONTFORK and mprotect on a large block end when it is freed: the next block
// is writable, and a child inherits it.
#include "check.h"

static void alter_free_and_reuse(int (*alter)(void*, size_t, int), int how) {
  size_t size = ws / 2;
  u8* p = page_aligned_heap(size);
  fill(p, MIB, 1);
  CHECK_EQ(alter(p, size, how), 0);
  free(p);
  p = cold_heap(size, 2);
  pid_t child = must_fork();
  if (child == 0) {
    VERIFY(p, size, 2);
    _exit(0);
  }
  WAIT_OK(child);
  free(p);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  // Left alone, glibc raises this threshold and no longer unmaps blocks of up to 32 MiB.
  mallopt(M_MMAP_THRESHOLD, MIB);
  alter_free_and_reuse(madvise, MADV_WIPEONFORK);
  alter_free_and_reuse(madvise, MADV_DONTFORK);
  alter_free_and_reuse(mprotect, PROT_READ);
  return ok();
}
