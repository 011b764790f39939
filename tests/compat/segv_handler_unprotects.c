// Each protected cold page raises exactly one SIGSEGV, at the right address, and the access
// succeeds once the handler lifts the protection.
#include "check.h"

static u8* volatile expected;
static volatile size_t faults;

static void unprotect(int sig UNUSED, siginfo_t* info, void* context UNUSED) {
  CHECK(info->si_addr == expected);
  CHECK_EQ(info->si_code, SEGV_ACCERR);
  CHECK_EQ(mprotect(expected - (uintptr_t)expected % PAGE, PAGE, RW), 0);
  faults++;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_map(ws, 1);
  size_t stride = 16 * PAGE;
  on_signal(SIGSEGV, unprotect, 0);
  for (size_t off = 0; off < ws; off += stride)
    CHECK_EQ(mprotect(p + off, PAGE, off / stride % 2 ? PROT_READ : PROT_NONE), 0);
  for (size_t off = 0; off < ws; off += stride) {
    expected = p + off + 100;
    *(volatile u8*)expected = ~byte_at(1, off + 100);
  }
  CHECK_EQ(faults, ws / stride);
  churn();
  for (size_t off = 0; off < ws; off += stride) p[off + 100] ^= 0xff;
  VERIFY(p, ws, 1);
  return ok();
}
