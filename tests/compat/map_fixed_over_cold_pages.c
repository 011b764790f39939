// MAP_FIXED replaces cold pages, with zeros or with a file, and leaves their neighbours alone.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t part = ws / 4;
  int file = temp_file(0);
  u8* p = cold_map(ws, 1);
  CHECK_EQ(write(file, p, part), part);
  churn();
  map_as(p + part + PAGE, part - PAGE, RW, ANON | MAP_FIXED);
  CHECK(mmap(p + 2 * part, part, RW, MAP_PRIVATE | MAP_FIXED, file, 0) == p + 2 * part);
  VERIFY_ZERO(p + part + PAGE, part - PAGE);
  VERIFY(p + 2 * part, part, 1);
  fill_at(p, part + PAGE, 2 * part - PAGE, 2);
  churn();
  VERIFY(p, part + PAGE, 1);
  VERIFY_AT(p, part + PAGE, 2 * part - PAGE, 2);
  VERIFY_AT(p, 3 * part, part, 1);
  return ok();
}
