// Grows a cold block with realloc, and reads back only its first and last MiB.
#include "check.h"

int main(void) {
  size_t size = 32 * MIB;
  u8* p = calloc(1, size);
  fill(p, size, 1);
  for (; size < 128 * MIB; size += MIB) {
    CHECK((p = realloc(p, size + MIB)) != NULL);
    fill_at(p, size, MIB, 1);
  }
  VERIFY(p, MIB, 1);
  VERIFY_AT(p, size - MIB, MIB, 1);
  return ok();
}
