// service MIB HOT_PERCENT RUN_KIB: a heap whose hot pages lie in scattered runs. MIB is a power of two.
// It prints "ready", and answers each line of input with "ok":
//   serve N    reads N hot pages at random
//   sweep      reads every hot page once
//   load 1     keeps reading hot pages on another thread, until "load 0"
//   scan       checks the whole heap in order, as a backup does
//   snapshot   has a child check the whole heap at random, while it changes one hot page in eight itself
//   worker     has a child read cold pages, a sixteenth of the heap, 50 times over at random
// At the end of its input it checks the whole heap.
#include "check.h"

static u8* memory;
static size_t pages, hot_pages, run_pages;
static atomic_bool loaded;

static size_t hot_offset(size_t rank) {
  const size_t run = rank / run_pages * 2654435761U % (pages / run_pages);
  return (run * run_pages + rank % run_pages) * PAGE;
}

static void serve(u64* state, size_t requests) {
  while (requests-- > 0) {
    const size_t at = hot_offset(rnd(state, hot_pages));
    VERIFY_AT(memory, at, 8, 1);
  }
}

static void* serve_while_loaded(void* unused) {
  for (u64 state = 2;; usleep(loaded ? 500 : 50000)) serve(&state, loaded ? 100 : 0);
  return unused;
}

static void snapshot(void) {
  const pid_t child = must_fork();
  if (child == 0) {
    for (size_t i = 0; i < pages; i++) VERIFY_AT(memory, i * 40503 % pages * PAGE, PAGE, 1);
    _exit(0);
  }
  for (size_t rank = 0; rank < hot_pages; rank += 8) fill_at(memory, hot_offset(rank), 8, 1), usleep(100);
  WAIT_OK(child);
}

static void work_in_child(void) {
  const pid_t child = must_fork();
  for (u64 i = 0, state = 3; child == 0 && i < 50 * pages / 16; i++) {
    const size_t at = rnd(&state, pages / 16) * PAGE;
    VERIFY_AT(memory, at, 8, 1);
  }
  if (child == 0) _exit(0);
  WAIT_OK(child);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  CHECK(argc == 4 && (ws & (ws - 1)) == 0);
  pages = ws / PAGE;
  hot_pages = pages * atol(argv[2]) / 100;
  run_pages = atol(argv[3]) * 1024 / PAGE;
  fill(memory = page_aligned_heap(ws), ws, 1);
  spawn(serve_while_loaded, 0);
  dprintf(STDOUT_FILENO, "ready\n");
  u64 state = 1;
  for (char line[32]; fgets(line, sizeof line, stdin); ok()) {
    size_t number = 0;
    if (sscanf(line, "serve %zu", &number) == 1) serve(&state, number);
    if (sscanf(line, "load %zu", &number) == 1) loaded = number;
    if (strcmp(line, "scan\n") == 0) VERIFY(memory, ws, 1);
    if (strcmp(line, "snapshot\n") == 0) snapshot();
    if (strcmp(line, "worker\n") == 0) work_in_child();
    for (size_t i = 0; i < hot_pages && strcmp(line, "sweep\n") == 0; i++)
      VERIFY_AT(memory, hot_offset(i * 7919 % hot_pages), 8, 1);
  }
  VERIFY(memory, ws, 1);
  return ok();
}
