// MREMAP_DONTUNMAP moves cold contents away and leaves a usable, zeroed mapping behind.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / 2;
  u8* old = cold_map(size, 1);
  u8* moved = mremap(old, size, size, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
  if (moved == MAP_FAILED && errno == EINVAL) {
    u8* probe = (u8*)syscall(SYS_mmap, NULL, PAGE, RW, ANON, -1, 0);
    if (syscall(SYS_mremap, probe, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL) == -1)
      skip("MREMAP_DONTUNMAP");
  }
  CHECK(moved != MAP_FAILED);
  VERIFY_ZERO(old, size);
  make_cold(old, size, 2);
  VERIFY(moved, size, 1);
  VERIFY(old, size, 2);
  return ok();
}
