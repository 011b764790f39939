// vmsplice lends cold pages to a pipe, and they read back intact after more eviction.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);

  enum { CHUNK = 16 * PAGE };

  u8 *from = cold_map(ws / 2, 1), *to = cold_map(ws / 2, 2);
  int fd[2];
  CHECK_EQ(pipe(fd), 0);
  for (size_t off = 0; off < ws / 2;) {
    size_t left = ws / 2 - off;
    ssize_t n = vmsplice(fd[1], &(struct iovec){from + off, left < CHUNK ? left : CHUNK}, 1, 0);
    if (n < 0 && errno == ENOSYS) skip("vmsplice");
    CHECK(n > 0);
    if (off % (ws / 8) == 0) churn();
    CHECK_EQ(vmsplice(fd[0], &(struct iovec){to + off, n}, 1, 0), n);
    off += n;
  }
  VERIFY(to, ws / 2, 1);
  VERIFY(from, ws / 2, 1);
  return ok();
}
