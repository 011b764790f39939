// Once a program has called malloc, the byte below the break is writable, as stress-ng expects.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  free(heap(1));
  u8* p = sbrk(ws);
  CHECK(p != (void*)-1);
  CHECK(writable(p - 1));
  make_cold(p, ws, 1);
  CHECK(writable(p - 1));
  VERIFY(p, ws, 1);
  return ok();
}
