// Coroutines resume on heap stacks that were evicted while they were suspended.
#include "check.h"

#include <ucontext.h>

enum { STACK = 128 << 10, LOCALS = 96 << 10, ROUNDS = 3 };

static ucontext_t scheduler, *contexts;
static size_t finished;

static void coroutine(int id) {
  u8 locals[LOCALS];
  for (int round = 0; round < ROUNDS; round++) {
    fill(locals, LOCALS, id * ROUNDS + round + 1);
    CHECK_EQ(swapcontext(&contexts[id], &scheduler), 0);
    VERIFY(locals, LOCALS, id * ROUNDS + round + 1);
  }
  finished++;
}

__attribute__((noinline)) static void create(int id) {
  CHECK_EQ(getcontext(&contexts[id]), 0);
  contexts[id].uc_stack = (stack_t){.ss_sp = heap(STACK), .ss_size = STACK};
  contexts[id].uc_link = &scheduler;
  makecontext(&contexts[id], (void (*)(void))coroutine, 1, id);
}

__attribute__((noinline)) static void resume(int id) { CHECK_EQ(swapcontext(&scheduler, &contexts[id]), 0); }

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t count = ws / STACK;
  contexts = (ucontext_t*)heap(count * sizeof *contexts);
  for (size_t id = 0; id < count; id++) create(id);
  for (size_t step = 0; step < (ROUNDS + 1) * count; step++) resume(step % count);
  CHECK_EQ(finished, count);
  return ok();
}
