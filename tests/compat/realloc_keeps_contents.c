// realloc keeps a block's contents as it grows from bytes to the working set and shrinks again.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = 13;
  u8* p = cold_heap(size, 1);
  while (size < ws) {
    size_t grown = size * 2 + 7 < ws ? size * 2 + 7 : ws;
    CHECK((p = realloc(p, grown)) != NULL);
    VERIFY(p, size, 1);
    fill_at(p, size, grown - size, 1);
    size = grown;
  }
  while ((size /= 9) > 0) {
    if (size > PAGE) churn();
    CHECK((p = realloc(p, size)) != NULL);
    VERIFY(p, size, 1);
  }
  free(p);
  return ok();
}
