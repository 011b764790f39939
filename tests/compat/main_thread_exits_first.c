// After pthread_exit in main the other threads still page, and the process ends with the last.
#include "check.h"

static u8* p;

static void at_exit(void) {
  VERIFY(p, ws, 2);
  ok();
}

static void* worker(void* main_thread) {
  join((pthread_t)main_thread);
  VERIFY(p, ws, 1);
  free(p);
  p = cold_map(ws, 2);
  return NULL;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  p = cold_heap(ws, 1);
  CHECK_EQ(atexit(at_exit), 0);
  spawn(worker, pthread_self());
  pthread_exit(NULL);
}
