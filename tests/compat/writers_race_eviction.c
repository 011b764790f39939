// No store is lost when it lands while its page is being written out or dropped.
#include "check.h"

enum { THREADS = 4 };

static u8* p;

static void* worker(void* arg) {
  size_t id = (size_t)arg, pages = ws / 2 / PAGE, slot = id * 1024;
  u64 *added = calloc(pages, sizeof *added), state = id;
  CHECK(added != NULL);
  for (size_t step = 0; step < pages || churn_rounds < 3; step++) {
    if (step % 4096 == 0) sched_yield();
    // Mostly a small hot set, so that eviction takes pages that are being written.
    size_t page = rnd(&state, step % 64 ? 64 : pages), off = page * PAGE + slot;
    volatile u64* word = (u64*)(p + off);
    CHECK_EQ(*word, word_at(1, off) + added[page]);
    *word = word_at(1, off) + ++added[page];
  }
  for (size_t page = 0; page < pages; page++) *(u64*)(p + page * PAGE + slot) -= added[page];
  return NULL;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  p = cold_heap(ws / 2, 1);
  churn_start();
  in_threads(THREADS, worker);
  churn_stop();
  VERIFY(p, ws / 2, 1);
  return ok();
}
