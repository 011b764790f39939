// Threads that fault on one cold page together all wake up, and none loses its write.
#include "check.h"

enum { THREADS = 16, SLICE = PAGE / THREADS };

static u8* p;
static pthread_barrier_t barrier;

static void* worker(void* arg) {
  size_t id = (size_t)arg;
  for (size_t page = 0; page < ws; page += PAGE) {
    if (page % (16 * PAGE) == 0) pthread_barrier_wait(&barrier);
    size_t off = page + id * SLICE;
    if (id % 2) VERIFY_AT(p, off, SLICE, 1);
    fill_at(p, off, SLICE, 2);
  }
  return NULL;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  p = cold_map(ws, 1);
  CHECK_EQ(pthread_barrier_init(&barrier, NULL, THREADS), 0);
  in_threads(THREADS, worker);
  VERIFY(p, ws, 2);
  return ok();
}
