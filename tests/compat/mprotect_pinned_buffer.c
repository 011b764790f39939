// A buffer registered with io_uring stays the same memory for the program and for the kernel while
// it is read-only, whether libc or a bare instruction made it so, and before or after paging began.
#include "check.h"

#include "ring.h"

// Small enough that a process with nothing else does not page yet.
static const size_t size = 64 * PAGE;

typedef int protect_call(void*, size_t, int);

static int bare_mprotect(void* p, size_t len, int prot) {
  long result = SYS_mprotect;
  __asm__ volatile("syscall" : "+a"(result) : "D"(p), "S"(len), "d"((long)prot) : "rcx", "r11", "memory");
  return result;
}

static void read_after_protection(protect_call* protect) {
  int file = temp_file(0);
  u8* buffer = map(size);
  struct ring ring = ring_open();
  ring_register(&ring, buffer, size);
  fill(buffer, size, 1);
  CHECK_EQ(protect(buffer, size, PROT_READ), 0);
  u8* other = cold_map(ws / 2, 2);
  CHECK_EQ(pwrite(file, other, size, 0), size);
  VERIFY(buffer, size, 1);
  CHECK_EQ(protect(buffer, size, RW), 0);
  CHECK_EQ(ring_transfer(&ring, IORING_OP_READ_FIXED, file, buffer, size), size);
  VERIFY(buffer, size, 2);
}

static void in_new_process(protect_call* protect, bool paging) {
  pid_t child = must_fork();
  if (child == 0) {
    if (paging) churn();
    read_after_protection(protect);
    _exit(0);
  }
  int status = wait_status(child);
  if (status == W_EXITCODE(77, 0)) _exit(77);
  CHECK_EQ(status, 0);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  in_new_process(mprotect, false);
  in_new_process(mprotect, true);
  in_new_process(bare_mprotect, false);
  in_new_process(bare_mprotect, true);
  return ok();
}
