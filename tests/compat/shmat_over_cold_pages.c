// shmat with SHM_REMAP replaces cold pages for good: what is mapped there after shmdt is zeros.
#include "check.h"

#include <sys/shm.h>

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t half = ws / 2;
  u8* p = cold_map(ws, 1);
  int segment = shmget(IPC_PRIVATE, half, 0600);
  if (segment < 0) skip("System V shared memory");
  void* attached = shmat(segment, p, SHM_REMAP);
  CHECK_EQ(shmctl(segment, IPC_RMID, NULL), 0);
  CHECK(attached == p);
  VERIFY_ZERO(p, half);
  CHECK_EQ(shmdt(p), 0);
  // MAP_FIXED would hide stale pages, by unmapping the range first.
  CHECK(map_as(p, half, RW, ANON | MAP_FIXED_NOREPLACE) == p);
  VERIFY_ZERO(p, half);
  VERIFY_AT(p, half, half, 1);
  return ok();
}
