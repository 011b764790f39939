// Atomic counters spread over cold pages count every increment from every thread.
#include "check.h"

enum { THREADS = 4, ROUNDS = 2 };

static u8* p;

static void* worker(void* arg) {
  size_t id = (size_t)arg, pages = ws / PAGE;
  for (size_t i = 0; i < ROUNDS * pages; i++) {
    _Atomic u64* counter = (_Atomic u64*)(p + (id < 2 ? i % pages : pages - 1 - i % pages) * PAGE);
    if (id % 2) {
      atomic_fetch_add(counter, 1);
    } else {
      u64 seen = *counter;
      while (!atomic_compare_exchange_weak(counter, &seen, seen + 1)) continue;
    }
  }
  return NULL;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  p = cold_heap(ws, 1);
  in_threads(THREADS, worker);
  for (size_t off = 0; off < ws; off += PAGE) {
    CHECK_EQ(*(u64*)(p + off) - word_at(1, off), THREADS * ROUNDS);
    VERIFY_AT(p, off + 8, PAGE - 8, 1);
  }
  return ok();
}
