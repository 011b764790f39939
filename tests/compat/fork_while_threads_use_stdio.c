// fork does not deadlock with one thread that allocates under a stream's lock, in getline, and
// another that waits for that stream under the lock of all streams, in fflush(NULL).
#include "check.h"

enum { LINE_BYTES = 100000 };

static atomic_bool done;

static void* read_lines(void* stream) {
  while (!done) {
    char* line = NULL;
    rewind(stream);
    CHECK_EQ(getline(&line, &(size_t){0}, stream), LINE_BYTES);
    free(line);
    sched_yield();  // The locks of stdio are not fair.
  }
  return NULL;
}

static void* flush_all(void* arg) {
  while (!done) {
    CHECK_EQ(fflush(NULL), 0);
    sched_yield();
  }
  return arg;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws / 2, 1);
  FILE* stream = fdopen(temp_file(0), "w+");
  CHECK(stream != NULL);
  CHECK_EQ(fprintf(stream, "%*s", LINE_BYTES, ""), LINE_BYTES);
  pthread_t reader = spawn(read_lines, (uintptr_t)stream), flusher = spawn(flush_all, 0);
  for (int i = 0; i < 40; i++) {
    pid_t child = must_fork();
    if (child == 0) _exit(0);
    WAIT_OK(child);
  }
  done = true;
  join(reader);
  join(flusher);
  VERIFY(p, ws / 2, 1);
  return ok();
}
