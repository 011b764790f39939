// holder MIB heap|shared|stack|crash|abort: fills memory of that kind, says "ready" and its address, and
// waits for the end of its input. Then it checks the memory, or else dies. With "abort" it has a crash
// handler of its own.
#include "check.h"

static char kind;

static void report_and_die(int number) {
  signal(number, SIG_DFL);
  raise(number);
}

static void* hold(void* unused) {
  u8* memory = kind == 's'   ? map_as(NULL, ws, RW, MAP_SHARED | MAP_ANONYMOUS)
               : kind == 't' ? alloca(ws)
                             : heap(ws);
  fill(memory, ws, 1);
  dprintf(STDOUT_FILENO, "ready %p %#lx\n", memory, word_at(1, 0));
  CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  struct sigaction seen;
  CHECK(sigaction(SIGSEGV, NULL, &seen) == 0 && seen.sa_handler == SIG_DFL);
  if (kind == 'c') *(int*)opaque(NULL) = 1;
  if (kind == 'a' && signal(SIGABRT, report_and_die) == SIG_DFL) abort();
  VERIFY(memory, ws, 1);
  return unused;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  kind = strcmp(argv[2], "stack") == 0 ? 't' : argv[2][0];
  if (kind == 't') cold_heap(ws / 4, 2);
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, ws + MIB);
  CHECK_EQ(pthread_create(&thread, &attributes, hold, NULL), 0);
  join(thread);
  return ok();
}
