// Memory that mmap or mprotect gave PROT_WRITE alone keeps its contents, and stays within the budget.
#include "check.h"

static void fill_and_check(u8* p, u64 seed) {
  make_cold(p, ws, seed);
  if (getenv("FARHEAP_JOB")) {
    size_t pages = ws / PAGE, resident = 0;
    u8 state[pages];
    CHECK_EQ(mincore(p, ws, state), 0);
    for (size_t i = 0; i < pages; i++) resident += state[i] & 1;
    if (resident >= pages / 2) FAIL("%zu of %zu pages are resident", resident, pages);
  }
  VERIFY(p, ws, seed);
  CHECK_EQ(munmap(p, ws), 0);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  fill_and_check(map_as(NULL, ws, PROT_WRITE, ANON), 1);
  u8* p = map(ws);
  CHECK_EQ(mprotect(p, ws, PROT_WRITE), 0);
  fill_and_check(p, 2);
  return ok();
}
