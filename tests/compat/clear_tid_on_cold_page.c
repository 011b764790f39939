// CLONE_CHILD_CLEARTID zeroes its word when the task ends, even if the word's page is cold.
#include "check.h"

static u8 stack[64 << 10] __attribute__((aligned(16)));

static int task(void* arg UNUSED) { return 0; }

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_map(ws, 1);
  pid_t* word = (pid_t*)p;
  pid_t child =
      clone(task, stack + sizeof stack, CLONE_VM | CLONE_CHILD_CLEARTID | SIGCHLD, NULL, NULL, NULL, word);
  CHECK(child > 0);
  WAIT_OK(child);
  CHECK_EQ(*(volatile pid_t*)word, 0);
  VERIFY_AT(p, sizeof *word, ws - sizeof *word, 1);
  return ok();
}
