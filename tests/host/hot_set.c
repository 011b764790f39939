// hot_set MIB: fills a heap and says "ready". Each line of input gives the MiB of it that a thread is to keep
// checking at random, and gets an "ok". At the end of its input it checks all of it.
#include "check.h"

static u8* memory;
static atomic_size_t hot_pages;

static void* keep_reading(void* unused) {
  for (u64 state = 1;;) {
    const size_t pages = hot_pages;
    if (pages == 0) usleep(50000);
    const size_t at = pages == 0 ? 0 : rnd(&state, pages) * PAGE;
    VERIFY_AT(memory, at, pages == 0 ? 0 : PAGE, 1);
  }
  return unused;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  fill(memory = heap(ws), ws, 1);
  spawn(keep_reading, 0);
  CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6);
  for (char line[16]; fgets(line, sizeof line, stdin) != NULL; ok())
    hot_pages = strtoul(line, NULL, 10) * MIB / PAGE;
  VERIFY(memory, ws, 1);
  return ok();
}
