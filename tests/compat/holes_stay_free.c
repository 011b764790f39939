// Addresses that a program has just unmapped are still free when it maps them again.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_map(ws, 1);
  for (int i = 0; i < 1500; i++) map_as(NULL, PAGE, PROT_NONE, ANON);  // Uses up the other gaps.
  for (size_t at = 0; at < ws; at += 2 * PAGE) CHECK_EQ(munmap(p + at, PAGE), 0);
  for (size_t at = 0; at < ws; at += 2 * PAGE) {
    CHECK(map_as(p + at, PAGE, RW, ANON | MAP_FIXED_NOREPLACE) == p + at);
    VERIFY_AT(p, at + PAGE, PAGE, 1);
  }
  return ok();
}
