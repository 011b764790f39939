// prefork MIB COUNT [HOW]: a parent fills a heap and forks workers. Each line of input has every process
// check its heap, and the parent say "ok". A line "write" first has the first worker rewrite its heap. HOW is
// "same" for pages that are all alike, or "refused" for a first worker that farheap must refuse.
#include "check.h"

static bool same;

static void check_heap(u8* memory, u64 seed) {
  if (!same) VERIFY(memory, ws, seed);
  for (size_t at = 0; same && at < ws; at += PAGE) CHECK_EQ(memory[at], 7);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  const int count = atoi(argv[2]);
  same = argc > 3 && strcmp(argv[3], "same") == 0;
  u8* memory = heap(ws);
  same ? (void)memset(memory, 7, ws) : fill(memory, ws, 1);
  int orders[16][2];
  int done[2];
  CHECK_EQ(pipe(done), 0);
  for (int i = 0; i < count; i++) {
    CHECK_EQ(pipe(orders[i]), 0);
    if (must_fork() != 0) continue;
    for (int j = 0; j <= i; j++) close(orders[j][1]);
    if (i == 0 && argc > 3 && !same) CHECK(open("/proc/self/pagemap", O_RDONLY) >= 0);
    post(done[1]);
    u64 seed = 1;
    for (char order; read(orders[i][0], &order, 1) == 1; post(done[1])) {
      if (order == 'w' && i == 0) fill(memory, ws, ++seed);
      check_heap(memory, seed);
    }
    _exit(0);
  }
  for (int i = 0; i < count; i++) await(done[0]);
  CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6);
  for (char line[16]; fgets(line, sizeof line, stdin) != NULL; ok()) {
    for (int i = 0; i < count; i++) CHECK_EQ(write(orders[i][1], line, 1), 1);
    check_heap(memory, 1);
    for (int i = 0; i < count; i++) await(done[0]);
  }
  return ok();
}
