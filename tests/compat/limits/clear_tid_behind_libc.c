// An exiting thread's ID word is cleared on a cold page, also if inline assembly named the word.
// Limit: the preload does not see the call, and the kernel clears the word without waiting for the pager.
#include "check.h"

static volatile pid_t* word;
static atomic_int thread_id;

static void* name_word_and_exit(void* arg) {
  long result = SYS_set_tid_address;
  __asm__ volatile("syscall" : "+a"(result) : "D"(word) : "rcx", "r11", "memory");
  *word = 1;
  churn();
  churn();
  thread_id = (int)result;
  return arg;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_map(ws, 1);
  // At the start of the mapping, reading ahead from the one below could bring it back.
  word = (pid_t*)(map(4 * MIB) + 3 * MIB);
  // libc's own word is no longer cleared, so the thread cannot be joined.
  spawn(name_word_and_exit, 0);
  while (thread_id == 0 || tgkill(getpid(), thread_id, 0) == 0) usleep(1000);
  CHECK_EQ(*word, 0);
  VERIFY(p, ws, 1);
  return ok();
}
