// A compiler writes finished code through /proc/self/mem if a trial at its start works, and by mprotect
// otherwise, as Julia does.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  const int mem = open("/proc/self/mem", O_RDWR);
  const bool through_proc = pwrite(mem, "", 1, (off_t)map_as(NULL, PAGE, PROT_READ | PROT_EXEC, ANON)) == 1;
  u8* data = cold_heap(ws, 1);
  u8* block = map(MIB);
  block[0] = 0xc3;
  VERIFY(data, ws, 1);
  for (int page = 1; page < (int)(MIB / PAGE); page++) {
    u8 code[6] = {0xb8, page, 0, 0, 0, 0xc3}, *place = block + page * PAGE;  // mov $page, %eax; ret
    if (!through_proc) memcpy(place, code, sizeof code);
    CHECK_EQ(mprotect(place, PAGE, PROT_READ | PROT_EXEC), 0);
    if (through_proc) CHECK_EQ(pwrite(mem, code, sizeof code, (off_t)place), sizeof code);
    CHECK_EQ(((int (*)(void))place)(), page);
  }
  return ok();
}
