// Debian's libgc, linked statically, finds the old objects that point to new ones by their soft-dirty bits. A
// page that has lost its bit makes it free objects that are in use.
#include "check.h"

#include <gc.h>

enum { HOLDERS = 6000, BYTES = 200 };

struct holder {
  u8* object;
  u8 padding[4000];
};

int main(void) {
  GC_INIT();
  struct holder** holders = GC_MALLOC(HOLDERS * sizeof *holders);
  for (size_t i = 0; i < HOLDERS; i++) fill((holders[i] = GC_MALLOC(sizeof **holders))->padding, 8, 1);
  // A static program gets its agent a moment after it has grown.
  u8* first = (u8*)((uintptr_t)holders[HOLDERS / 2] & -PAGE);
  unsigned char present = 1;
  for (int i = 0; i < 100 && present && mincore(first, PAGE, &present) == 0; i++) usleep(100000);
  GC_enable_incremental();
  for (u64 round = 1; round <= 3; round++) {
    for (size_t i = 0; i < HOLDERS; i++)
      fill(holders[i]->object = GC_MALLOC_ATOMIC(BYTES), BYTES, round * HOLDERS + i);
    for (size_t i = 0; i < 20 * HOLDERS; i++) memset(opaque(GC_MALLOC_ATOMIC(BYTES)), 0, BYTES);
    for (size_t i = 0; i < HOLDERS; i++) VERIFY(holders[i]->object, BYTES, round * HOLDERS + i);
  }
  return ok();
}
