// states MIB STATE: fills a heap and says "ready". Its one thread then stays in a state that a stop or an
// agent could harm, until SIGUSR1. Then it checks the state and the heap, and says "ok".
#include "check.h"

#include <setjmp.h>
#include <sys/prctl.h>
#include <xmmintrin.h>

enum { TRAP = 0x100, DIRECTION = 0x400, ALIGNMENT_CHECK = 0x40000 };

static volatile sig_atomic_t done;
static volatile char selector = SYSCALL_DISPATCH_FILTER_ALLOW;
static sigjmp_buf back;
static u8* memory;

static void finish(int sig UNUSED, siginfo_t* about UNUSED, void* context UNUSED) {
  selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  done = 1;
}
static void go_on(int sig UNUSED, siginfo_t* about UNUSED, void* context UNUSED) {}
static void jump_back(int sig UNUSED, siginfo_t* about UNUSED, void* context UNUSED) { siglongjmp(back, 1); }
static void ready(void) { CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6); }

static void spin_with_flags(long flags) {
  long after;
  ready();
  __asm__ volatile(
      "lea -128(%%rsp), %%rsp; pushfq; pushfq; or %1, (%%rsp); popfq; 1: cmpl $0, (%2); je 1b;"
      "pushfq; pop %0; popfq; lea 128(%%rsp), %%rsp"
      : "=&r"(after)
      : "r"(flags), "r"(&done)
      : "memory");
  CHECK_EQ(after & flags, flags);
}

static void spin_with_dispatch(char value) {
  if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector) != 0) skip("dispatch");
  ready();
  // Only now does it grow, so that a pager which waits for that finds it in this state.
  for (selector = value, fill(memory, ws, 1); !done;) continue;
}

static void spin_in_32_bit_code(void) {
  u8* code = map_as(NULL, PAGE, RW | PROT_EXEC, ANON | MAP_32BIT);
  memcpy(code, "\xeb\xfe", 2);  // A jump to itself.
  CHECK_EQ(sigaltstack(&(stack_t){.ss_sp = map(64 * PAGE), .ss_size = 64 * PAGE}, NULL), 0);
  on_signal(SIGUSR1, jump_back, SA_ONSTACK);
  if (sigsetjmp(back, 1) != 0) return;
  ready();
  __asm__ volatile("pushq $0x23; pushq %0; lretq" : : "r"(code) : "memory");
}

int main(int argc, char** argv) {
  setup(argc, argv);
  memory = heap(ws);
  if (strncmp(argv[2], "dispatch", 8) != 0) fill(memory, ws, 1);
  on_signal(SIGUSR1, finish, 0);
  on_signal(SIGTRAP, go_on, 0);
  if (strcmp(argv[2], "flags") == 0) {
    // Every floating-point exception traps.
    _mm_setcsr(0);
    spin_with_flags(DIRECTION | ALIGNMENT_CHECK);
    CHECK_EQ(_mm_getcsr(), 0);
  }
  if (strcmp(argv[2], "stepping") == 0) spin_with_flags(TRAP);
  if (strcmp(argv[2], "dispatch_allows") == 0) spin_with_dispatch(SYSCALL_DISPATCH_FILTER_ALLOW);
  if (strcmp(argv[2], "dispatch_blocks") == 0) spin_with_dispatch(SYSCALL_DISPATCH_FILTER_BLOCK);
  if (strcmp(argv[2], "32_bit") == 0) spin_in_32_bit_code();
  VERIFY(memory, ws, 1);
  return ok();
}
