// Threads whose stacks and thread-local storage are heap memory sleep, go cold and carry on.
#include "check.h"

enum { THREADS = 8, LOCALS = 1 << 20 };

static pthread_barrier_t barrier;
static _Thread_local u8 local_storage[PAGE];

static void* worker(void* arg) {
  u8 locals[LOCALS];
  fill(locals, LOCALS, (u64)arg);
  fill(local_storage, PAGE, (u64)arg + 100);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  VERIFY(locals, LOCALS, (u64)arg);
  VERIFY(local_storage, PAGE, (u64)arg + 100);
  return arg;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* ballast = cold_heap(ws, 9);
  pthread_t threads[THREADS];
  CHECK_EQ(pthread_barrier_init(&barrier, NULL, THREADS + 1), 0);
  for (size_t i = 0; i < THREADS; i++) {
    pthread_attr_t attr;
    CHECK_EQ(pthread_attr_init(&attr), 0);
    CHECK_EQ(pthread_attr_setstack(&attr, page_aligned_heap(2 * LOCALS), 2 * LOCALS), 0);
    CHECK_EQ(pthread_create(&threads[i], &attr, worker, (void*)(i + 1)), 0);
  }
  pthread_barrier_wait(&barrier);
  churn();
  pthread_barrier_wait(&barrier);
  for (size_t i = 0; i < THREADS; i++) CHECK_EQ(join(threads[i]), i + 1);
  VERIFY(ballast, ws, 9);
  return ok();
}
