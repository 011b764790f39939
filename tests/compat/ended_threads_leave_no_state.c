// Thousands of threads allocate and end, some without their destructors, and the process does not grow for
// it.
#include "check.h"

enum { kCrowd = 200 };
static pthread_barrier_t crowd;

static void* allocate(void* bare) {
  u8* p = heap(300);
  fill(p, 300, 2);
  VERIFY(p, 300, 2);
  free(p);
  if (bare) syscall(SYS_exit, 0);
  return NULL;
}

static void* allocate_in_crowd(void* index) {
  u8* p = heap(500);
  fill(p, 500, (uintptr_t)index + 1);
  pthread_barrier_wait(&crowd);
  VERIFY(p, 500, (uintptr_t)index + 1);
  free(p);
  return NULL;
}

static size_t own_rss_bytes(void) {
  size_t pages = 0;
  FILE* statm = fopen("/proc/self/statm", "r");
  CHECK(statm != NULL && fscanf(statm, "%*u %zu", &pages) == 1);
  fclose(statm);
  return pages * PAGE;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws / 2, 1);
  VERIFY(p, ws / 2, 1);
  CHECK_EQ(pthread_barrier_init(&crowd, NULL, kCrowd), 0);
  in_threads(kCrowd, allocate_in_crowd);
  size_t before = own_rss_bytes();
  for (int i = 0; i < 5000; i++) join(spawn(allocate, i % 500 == 0));
  CHECK(own_rss_bytes() < before + 8 * MIB);
  in_threads(kCrowd, allocate_in_crowd);
  return ok();
}
