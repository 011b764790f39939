// Small mappings are moved away and back without libc, so fast that the pager loses track of their pages. It
// has to find those again.
#include "check.h"

#define SIZE (MIB / 2)

// They lie apart, so that the kernel does not merge them.
static u8* place(size_t i) { return (u8*)(1ULL << 45) + i * 4 * SIZE; }

int main(int argc, char** argv) {
  setup(argc, argv);
  VERIFY(cold_map(ws / 2, 1), ws / 2, 1);
  for (size_t i = 0; i < ws / SIZE; i++) {
    fill(map_as(place(i), SIZE, RW, ANON | MAP_FIXED_NOREPLACE), SIZE, i + 1);
    for (int round = 0; round < 8; round++) {
      raw_move(place(i), SIZE, place(i) + 2 * SIZE);
      raw_move(place(i) + 2 * SIZE, SIZE, place(i));
    }
  }
  size_t resident = ws;
  for (int round = 0; round < 20 && resident > ws / 4; round++) {
    usleep(50000);
    churn();
    resident = 0;
    for (size_t i = 0; i < ws / SIZE; i++) resident += resident_bytes(place(i), SIZE);
  }
  if (getenv("FARHEAP_JOB") && resident > ws / 4) FAIL("%zu KiB are still resident", resident >> 10);
  for (size_t i = 0; i < ws / SIZE; i++) VERIFY(place(i), SIZE, i + 1);
  return ok();
}
