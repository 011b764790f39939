// A child sees memory as it was at the fork, however the parent then rewrites or frees it.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  u8 *kept = cold_heap(ws / 2, 1), *dropped = cold_map(ws / 2, 2);
  fill_at(kept, 0, MIB, 3);  // Dirty and resident at the fork.
  int go[2];
  CHECK_EQ(pipe(go), 0);
  pid_t child = must_fork();
  if (child == 0) {
    close(go[1]);
    await(go[0]);
    VERIFY(kept, MIB, 3);
    VERIFY_AT(kept, MIB, ws / 2 - MIB, 1);
    VERIFY(dropped, ws / 2, 2);
    _exit(0);
  }
  VERIFY(dropped, MIB, 2);
  CHECK_EQ(munmap(dropped, ws / 2), 0);
  make_cold(kept, ws / 2, 4);
  post(go[1]);
  WAIT_OK(child);
  VERIFY(kept, ws / 2, 4);
  return ok();
}
