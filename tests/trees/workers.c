// workers MIB COUNT sleep|read|write|leave: a parent fills a heap and forks workers, which do that with all
// of it. With "leave" they exit, and the parent rewrites the heap. Says "ready", and checks every process's
// view at the end of its input.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  const int count = atoi(argv[2]);
  const char what = argv[3][0];
  int done[2];
  u8* memory = heap(ws);
  fill(memory, ws, 1);
  CHECK_EQ(pipe(done), 0);
  for (int i = 0; i < count; i++) {
    if (must_fork() != 0) continue;
    const u64 seed = what == 'w' ? i + 3 : 1;
    if (what == 'w') fill(memory, ws, seed);
    if (what == 'r') VERIFY(memory, ws, seed);
    post(done[1]);
    if (what != 'l') CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
    VERIFY_AT(memory, i * MIB % ws, MIB / 4, seed);
    _exit(0);
  }
  for (int i = 0; i < count; i++) await(done[0]);
  if (what == 'l') {
    while (wait(NULL) > 0) continue;
    usleep(300000);
    fill(memory, ws, 2);
  }
  CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6);
  CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  for (int status; wait(&status) > 0;) CHECK_EQ(status, 0);
  VERIFY(memory, ws, what == 'l' ? 2 : 1);
  return ok();
}
