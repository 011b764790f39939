// Mappings from mmap64, with MAP_POPULATE, or of odd length start zeroed and page like any other.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  const int flags[] = {0, MAP_POPULATE, MAP_NORESERVE, MAP_POPULATE | MAP_STACK};
  u8* mappings[4];
  size_t size = ws / 2;
  for (int i = 0; i < 4; i++) {
    mappings[i] = mmap64(NULL, size - 100 * i, RW, ANON | flags[i], -1, 0);
    CHECK(mappings[i] != MAP_FAILED);
    VERIFY_ZERO(mappings[i], size);
    fill(mappings[i], size, i + 1);
  }
  for (int i = 0; i < 4; i++) {
    VERIFY(mappings[i], size, i + 1);
    CHECK_EQ(munmap(mappings[i], size - 100 * i), 0);
  }
  return ok();
}
