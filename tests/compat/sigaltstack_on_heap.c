// The kernel can push a signal frame on a cold alternate stack, and pop it after another eviction.
#include "check.h"

enum { STACK = 256 << 10 };

static u8* stack;
static volatile int handled;

static void handler(int sig, siginfo_t* info, void* context UNUSED) {
  u8 locals[16 * PAGE];
  CHECK((uintptr_t)locals - (uintptr_t)stack < STACK);
  make_cold(locals, sizeof locals, 2);
  VERIFY(locals, sizeof locals, 2);
  CHECK_EQ(info->si_signo, sig);
  handled++;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws / 2, 1);
  stack = cold_heap(STACK, 3);
  CHECK_EQ(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK}, NULL), 0);
  on_signal(SIGUSR1, handler, SA_ONSTACK);
  for (int round = 1; round <= 3; round++) {
    CHECK_EQ(raise(SIGUSR1), 0);
    CHECK_EQ(handled, round);
    churn();
  }
  VERIFY(p, ws / 2, 1);
  return ok();
}
