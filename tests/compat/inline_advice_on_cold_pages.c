// Fork advice, MADV_FREE, guard pages, mremap and shmat work on cold pages when libc does not see the calls.
#include "check.h"

#include <sys/shm.h>

static long advise(void* address, size_t size, int advice) {
  return raw_call(SYS_madvise, (long)address, (long)size, advice, 0, 0);
}

// Half of what libc has hidden from a fork is shown to it again.
static void take_back_half(size_t size) {
  u8* memory = map(size);
  CHECK_EQ(madvise(memory, size, MADV_DONTFORK), 0);
  CHECK_EQ(advise(memory, size / 2, MADV_DOFORK), 0);
  make_cold(memory, size, 6);
  const pid_t child = must_fork();
  if (child == 0) {
    VERIFY(memory, size / 2, 6);
    _exit(0);
  }
  WAIT_OK(child);
}

// shmat replaces a mapping without an event. Its pages are clean by then.
static void replace_by_shmat(void) {
  const size_t size = MIB;
  u8* memory = cold_map(size, 7);
  VERIFY(memory, size, 7);
  const long segment = shmget(IPC_PRIVATE, size, 0600);
  CHECK_EQ(raw_call(SYS_shmat, segment, (long)memory, SHM_REMAP, 0, 0), (long)memory);
  CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && shmdt(memory) == 0);
  CHECK(raw_map(memory, size) == memory);
  fill(memory, size, 8);
  usleep(300000);
  for (int i = 0; i < 4; i++) churn();
  VERIFY(memory, size, 8);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  const size_t size = ws / 4;
  u8 *wiped = map(size), *kept = map(size), *freed = map(size), *guarded = map(size), *target = map(size);
  CHECK_EQ(madvise(kept, size, MADV_WIPEONFORK), 0);
  CHECK_EQ(advise(kept, size, MADV_KEEPONFORK), 0);
  CHECK_EQ(advise(wiped, size, MADV_WIPEONFORK), 0);
  fill(wiped, size, 1);
  fill(kept, size, 2);
  fill(guarded, size, 3);
  make_cold(freed, size, 4);

  if (advise(guarded, size, 102 /* MADV_GUARD_INSTALL */) == 0) {
    CHECK_EQ(advise(guarded, size, 103 /* MADV_GUARD_REMOVE */), 0);
    VERIFY_ZERO(guarded, size);
  }
  const pid_t child = must_fork();
  if (child == 0) {
    VERIFY_ZERO(wiped, size);
    VERIFY(kept, size, 2);
    _exit(0);
  }
  WAIT_OK(child);

  VERIFY(freed, size, 4);
  CHECK_EQ(advise(freed, size, MADV_FREE), 0);
  make_cold(freed, size, 5);
  raw_move(freed, size, target);
  VERIFY(target, size, 5);
  VERIFY(wiped, size, 1);
  take_back_half(size);
  replace_by_shmat();
  return ok();
}
