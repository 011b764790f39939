// FUTEX_WAIT compares against a cold word's real value, and FUTEX_WAKE finds a waiter whose page
// was evicted while it slept, for private and for shared futex operations.
#include "check.h"

#include <linux/futex.h>

static u8* p;
static int flags;

static long futex(size_t off, int op, uint32_t value) {
  return syscall(SYS_futex, p + off, op | flags, value, NULL, NULL, 0);
}

static void* waiter(void* arg) {
  CHECK_EQ(futex(0, FUTEX_WAIT, word_at(1, 0)), 0);
  return arg;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  p = cold_heap(ws, 1);
  for (flags = 0; flags <= FUTEX_PRIVATE_FLAG; flags += FUTEX_PRIVATE_FLAG) {
    CHECK_EQ(futex(ws / 2, FUTEX_WAIT, 0), -1);
    CHECK_EQ(errno, EAGAIN);
    pthread_t thread = spawn(waiter, 0);
    churn();
    churn();
    long woken;
    while ((woken = futex(0, FUTEX_WAKE, 1)) == 0) usleep(1000);
    CHECK_EQ(woken, 1);
    join(thread);
  }
  VERIFY(p, ws, 1);
  return ok();
}
