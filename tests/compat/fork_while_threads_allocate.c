// A child forked while other threads allocate, map and fault finds no lock left held.
#include "check.h"

enum { THREADS = 3 };

static u8* p;
static atomic_bool done;

static void* worker(void* arg) {
  for (u64 state = (u64)arg; !done;) {
    size_t size = 1 + rnd(&state, 300000), off = rnd(&state, ws - PAGE);
    u8 *block = heap(size), *mapping = map(size);
    fill(block, size, 2);
    fill(mapping, size, 3);
    VERIFY_AT(p, off, PAGE, 1);
    VERIFY(block, size, 2);
    free(block);
    CHECK_EQ(munmap(mapping, size), 0);
  }
  return NULL;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  p = cold_heap(ws, 1);
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) threads[i] = spawn(worker, i);
  for (size_t i = 0; i < 12; i++) {
    pid_t child = must_fork();
    if (child == 0) {
      u8 *block = heap(MIB), *mapping = map(MIB);
      fill(block, MIB, 4);
      fill(mapping, MIB, 5);
      VERIFY_AT(p, i * (ws / 12), ws / 12, 1);
      VERIFY(block, MIB, 4);
      VERIFY(mapping, MIB, 5);
      _exit(0);
    }
    WAIT_OK(child);
  }
  done = true;
  for (int i = 0; i < THREADS; i++) join(threads[i]);
  return ok();
}
