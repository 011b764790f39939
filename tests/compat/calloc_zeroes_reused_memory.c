// calloc returns zeros at every size, even when it reuses freed memory that had been paged out.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  const size_t sizes[] = {200, 5000, 70000, MIB + 1, ws / 4};
  for (size_t s = 0; s < sizeof sizes / sizeof *sizes; s++) {
    size_t size = sizes[s], count = ws / 4 / size;
    u8** blocks = (u8**)heap(count * sizeof *blocks);
    for (size_t i = 0; i < count; i++) fill(blocks[i] = heap(size), size, i + 1);
    churn();
    for (size_t i = 0; i < count; i += 2) VERIFY(blocks[i], size, i + 1);  // The rest stay cold.
    for (size_t i = 0; i < count; i++) free(blocks[i]);
    for (size_t i = 0; i < count; i++) CHECK((blocks[i] = calloc(1, size)) != NULL);
    for (size_t i = 0; i < count; i++) {
      VERIFY_ZERO(blocks[i], size);
      free(blocks[i]);
    }
    free(blocks);
  }
  return ok();
}
