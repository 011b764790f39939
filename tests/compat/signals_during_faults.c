// A storm of signals, whose handler itself faults, disturbs neither faults nor malloc and mmap.
#include "check.h"

static u8* other;
static volatile size_t handled;

static void handler(int sig UNUSED, siginfo_t* info UNUSED, void* context UNUSED) {
  size_t off = handled * 37 * PAGE % (ws / 2);
  VERIFY_AT(other, off, 64, 2);
  fill_at(other, off, 64, 2);
  handled++;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  other = cold_heap(ws / 2, 2);
  on_signal(SIGALRM, handler, 0);  // No SA_RESTART: the pager's own calls see EINTR.
  alarm_every(1000);
  u8* p = cold_heap(ws, 1);
  for (size_t i = 0; i < ws / MIB || handled < 200; i++) {
    u8 *block = heap(100000), *mapping = map(100000);
    fill(block, 100000, 3);
    fill(mapping, 100000, 4);
    VERIFY_AT(p, i * MIB % ws, MIB, 1);
    VERIFY(block, 100000, 3);
    VERIFY(mapping, 100000, 4);
    free(block);
    CHECK_EQ(munmap(mapping, 100000), 0);
  }
  alarm_every(0);
  VERIFY(other, ws / 2, 2);
  return ok();
}
