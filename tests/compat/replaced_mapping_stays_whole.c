// A mapping shrinks, grows back, and is replaced by a larger one while the pager is still looking at it. If
// the pager split the new mapping, mremap would fail.
#include "check.h"

#define SIZE (4 * PAGE)

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* cold = cold_map(ws / 2, 1);
  churn_until_far(cold);
  enum { MOST_ROUNDS = 20000 };
  u8* pool = map_as(NULL, MOST_ROUNDS * SIZE, RW, ANON | MAP_NORESERVE);
  u8* const place = (u8*)(1ULL << 45);
  u64 state = 1;
  const time_t end = time(NULL) + 3;
  for (size_t round = 0; round < MOST_ROUNDS && time(NULL) < end; round++) {
    CHECK(mremap(pool + round * SIZE, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place);
    CHECK(mremap(place, SIZE, SIZE / 2, 0) == place);
    CHECK(mremap(place, SIZE / 2, SIZE, 0) == place);
    for (u64 pause = rnd(&state, 100000); pause > 0; pause--) opaque(&pause);
    raw_map(place, 2 * SIZE);
    place[0] = place[2 * SIZE - 1] = 1;
    CHECK(mremap(place, 2 * SIZE, 3 * SIZE, 0) == place);
    CHECK_EQ(munmap(place, 3 * SIZE), 0);
  }
  VERIFY(cold, ws / 2, 1);
  return ok();
}
