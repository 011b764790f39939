// Threads asleep on a mutex or condition variable are woken after its page has been evicted.
#include "check.h"

enum { THREADS = 4 };

static struct {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  size_t turn;
  u8* data;
}* shared;

static void* worker(void* arg) {
  size_t id = (size_t)arg;
  CHECK_EQ(pthread_mutex_lock(&shared->lock), 0);
  while (shared->turn != id) CHECK_EQ(pthread_cond_wait(&shared->changed, &shared->lock), 0);
  VERIFY(shared->data, ws / 2, id + 1);
  make_cold(shared->data, ws / 2, id + 2);
  shared->turn++;
  CHECK_EQ(pthread_cond_broadcast(&shared->changed), 0);
  CHECK_EQ(pthread_mutex_unlock(&shared->lock), 0);
  return NULL;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  CHECK((shared = calloc(1, sizeof *shared)) != NULL);
  CHECK_EQ(pthread_mutex_init(&shared->lock, NULL), 0);
  CHECK_EQ(pthread_cond_init(&shared->changed, NULL), 0);
  shared->data = cold_heap(ws / 2, 1);
  in_threads(THREADS, worker);
  CHECK_EQ(shared->turn, THREADS);
  VERIFY(shared->data, ws / 2, THREADS + 1);
  return ok();
}
