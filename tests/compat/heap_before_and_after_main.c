// Memory allocated before main is intact in main, and the heap still pages in thread-local
// destructors, atexit handlers and ELF destructors.
#include "check.h"

static u8 *earliest, *early, *late;
static pthread_key_t key;
static int stage;

static void before_libraries(void) { fill(earliest = heap(MIB), MIB, 1); }

__attribute__((used, section(".preinit_array"))) static void (*preinit)(void) = before_libraries;

__attribute__((constructor)) static void before_main(void) { fill(early = heap(8 * MIB), 8 * MIB, 2); }

static void at_thread_exit(void* p) {
  churn();
  VERIFY(p, MIB, 3);
  free(p);
  CHECK_EQ(stage++, 0);
}

static void* worker(void* arg) {
  CHECK_EQ(pthread_setspecific(key, cold_heap(MIB, 3)), 0);
  return arg;
}

static void at_exit(void) {
  late = cold_heap(ws, 4);
  CHECK_EQ(stage++, 1);
}

__attribute__((destructor)) static void after_main(void) {
  CHECK_EQ(stage, 2);
  VERIFY(earliest, MIB, 1);
  VERIFY(early, 8 * MIB, 2);
  VERIFY(late, ws, 4);
  free(earliest);
  ok();
}

int main(int argc, char** argv) {
  setup(argc, argv);
  CHECK_EQ(pthread_key_create(&key, at_thread_exit), 0);
  CHECK_EQ(atexit(at_exit), 0);
  in_threads(1, worker);
  VERIFY(early, 8 * MIB, 2);
  return 0;
}
