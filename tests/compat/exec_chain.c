// A failed exec leaves memory intact; a successful one starts clean, even at the same addresses.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  int depth = argc > 2 ? atoi(argv[2]) : 0;
  u8* p = map_as((void*)0x2000000000, ws / 2, RW, ANON);
  VERIFY_ZERO(p, ws / 2);
  make_cold(p, ws / 2, depth + 1);
  CHECK_EQ(execl("/no/such/program", "program", NULL), -1);
  CHECK_EQ(errno, ENOENT);
  VERIFY(p, ws / 2, depth + 1);
  if (depth == 3) return ok();

  char mib[24], next[24];
  snprintf(mib, sizeof mib, "%zu", ws / MIB);
  snprintf(next, sizeof next, "%d", depth + 1);
  execl("/proc/self/exe", argv[0], mib, next, NULL);
  FAIL("exec failed");
}
