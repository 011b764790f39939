// Cancelling a thread, deferred or in mid-fault, runs its cleanup and leaves paging working.
// malloc, mmap and munmap are not cancellation points.
#include "check.h"

static u8* p;
static atomic_bool ready, cancelled, survived, cleaned;

static void cleanup(void* arg UNUSED) {
  VERIFY(p, MIB, 1);
  cleaned = true;
}

static void work(bool async) {
  if (async) pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
  ready = true;
  while (async || !cancelled) VERIFY(p, ws, 1);
  free(cold_heap(ws / 4, 2));
  survived = true;
  pthread_testcancel();
}

static void* worker(void* async) {
  pthread_cleanup_push(cleanup, NULL);
  work(async != NULL);
  pthread_cleanup_pop(0);
  return NULL;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  p = cold_heap(ws, 1);
  for (int round = 0; round < 6; round++) {
    bool async = round % 3;
    ready = cancelled = survived = cleaned = false;
    pthread_t thread = spawn(worker, async);
    while (!ready) sched_yield();
    usleep(2000);
    CHECK_EQ(pthread_cancel(thread), 0);
    cancelled = true;
    CHECK(join(thread) == PTHREAD_CANCELED);
    CHECK(cleaned);
    CHECK_EQ(survived, !async);
  }
  VERIFY(p, ws, 1);
  return ok();
}
