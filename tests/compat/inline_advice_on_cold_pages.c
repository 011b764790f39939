// Fork advice, MADV_FREE, guard pages and mremap work on cold pages when libc does not see the calls.
#include "check.h"

static long inline_call(long number, void* address, size_t size, long third, long fourth, void* fifth) {
  register long r10 __asm__("r10") = fourth;
  register void* r8 __asm__("r8") = fifth;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(address), "S"(size), "d"(third), "r"(r10), "r"(r8)
                   : "rcx", "r11", "memory");
  return number;
}

static long advise(void* address, size_t size, int advice) {
  return inline_call(SYS_madvise, address, size, advice, 0, NULL);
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
  CHECK_EQ(inline_call(SYS_mremap, freed, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target), (long)target);
  VERIFY(target, size, 5);
  VERIFY(wiped, size, 1);
  return ok();
}
