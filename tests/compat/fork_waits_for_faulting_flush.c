// fork waits for a thread in fflush(NULL), and that thread can fetch cold pages meanwhile, even if
// only read-only pages can make room for them.
#include "check.h"

static int flushing[2];

static ssize_t write_slowly(void* cold, const char* text UNUSED, size_t len) {
  post(flushing[1]);
  usleep(100000);  // Lets the main thread get into fork.
  VERIFY(cold, ws, 1);
  return len;
}

static void* flush_all(void* arg) {
  CHECK_EQ(fflush(NULL), 0);
  return arg;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  CHECK_EQ(pipe(flushing), 0);
  u8* p = cold_map(ws, 1);
  CHECK_EQ(mprotect(p, ws, PROT_READ), 0);
  VERIFY(p, ws, 1);
  FILE* stream = fopencookie(p, "w", (cookie_io_functions_t){.write = write_slowly});
  CHECK(stream != NULL && fputc('a', stream) == 'a');
  pthread_t flusher = spawn(flush_all, 0);
  await(flushing[0]);
  pid_t child = must_fork();
  if (child == 0) {
    VERIFY(p, MIB, 1);
    _exit(0);
  }
  WAIT_OK(child);
  join(flusher);
  return ok();
}
