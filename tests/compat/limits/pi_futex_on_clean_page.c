// FUTEX_LOCK_PI takes a free lock whose page was fetched by a read and has not been written since.
// Limit: such a page is write-protected, and the kernel answers EFAULT rather than wait.
#include "check.h"

#include <linux/futex.h>

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = map(ws);
  volatile pid_t* word = (pid_t*)p;
  fill(p, ws, 1);
  *word = 0;
  churn();
  CHECK_EQ(*word, 0);
  long result = syscall(SYS_futex, word, FUTEX_LOCK_PI_PRIVATE, 0, NULL, NULL, 0);
  if (result != 0 && errno == ENOSYS) skip("FUTEX_LOCK_PI");
  CHECK_EQ(result, 0);
  CHECK_EQ(*word, gettid());
  CHECK_EQ(syscall(SYS_futex, word, FUTEX_UNLOCK_PI_PRIVATE, 0, NULL, NULL, 0), 0);
  VERIFY_AT(p, sizeof *word, ws - sizeof *word, 1);
  return ok();
}
