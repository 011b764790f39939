// transfers KIND: its one thread says "ready" and makes calls that a stop would cut short, until SIGUSR1.
// None may return early, and no byte may be lost or repeated. A child is at the other end. With a second
// argument that child does nothing before its input ends, so the thread waits.
#include "check.h"
#include "ring.h"

#include <pty.h>
#include <sys/random.h>
#include <sys/sendfile.h>

enum { SIZE = 4 << 20, BLOCK = 4000 };

static u8 bytes[SIZE];
static const char* kind;

static bool is(const char* name) { return strcmp(kind, name) == 0; }

// The signal that ends the test would cut a call short too.
static bool go_on(void) {
  sigset_t pending;
  sigpending(&pending);
  return !sigismember(&pending, SIGUSR1);
}

static void be_other_end(int fd, size_t size, bool sends) {
  static u8 got[SIZE];
  while (sends && send(fd, bytes, size, MSG_NOSIGNAL) > 0) continue;
  size_t at = 0;
  for (ssize_t n; !sends && (n = read(fd, got, size - at)) > 0; at = (at + n) % size)
    CHECK(memcmp(got, bytes + at, n) == 0);
  _exit(at != 0);
}

static long transfer(int fd, int file, size_t size) {
  struct iovec parts[] = {
      {bytes, 1000}, {bytes, 0}, {bytes + 1000, size / 2}, {bytes + 1000 + size / 2, size / 2 - 1000}};
  struct msghdr message = {.msg_iov = parts, .msg_iovlen = 4};
  if (is("writev")) return writev(fd, parts, 4);
  if (is("sendmsg")) return sendmsg(fd, &message, 0);
  if (is("sendfile")) return sendfile(fd, file, &(off_t){0}, size);
  if (is("getrandom")) return getrandom(bytes, size, 0);
  if (is("zero")) return read(file, bytes, size);
  if (!is("recvmsg")) return write(fd, bytes, size);
  memset(bytes, 0, size);
  const long got = recvmsg(fd, &message, MSG_WAITALL);
  if (got == (long)size) VERIFY(bytes, size, 1);
  return got;
}

int main(int argc, char** argv) {
  kind = argv[1];
  const bool waits = argc > 2;
  const size_t size = waits ? BLOCK : SIZE;
  fill(bytes, SIZE, 1);
  int ends[2];
  struct termios raw = {0};
  cfmakeraw(&raw);
  if (is("terminal"))
    CHECK_EQ(openpty(&ends[0], &ends[1], NULL, &raw, NULL), 0);
  else
    CHECK_EQ(is("pipe") || is("writev") ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  // A socket then takes a block in two parts.
  if (waits) setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int));
  const pid_t child = must_fork();
  close(ends[child == 0]);
  if (child == 0 && waits) CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  if (child == 0) be_other_end(ends[0], size, is("recvmsg") || is("ring"));
  const int file = is("zero") ? open("/dev/zero", O_RDONLY) : memfd_create("bytes", 0);
  if (is("sendfile")) CHECK_EQ(write(file, bytes, size), size);
  struct ring ring = is("ring") ? ring_open() : (struct ring){0};
  sigset_t last;
  sigemptyset(&last);
  sigaddset(&last, SIGUSR1);
  sigprocmask(SIG_BLOCK, &last, NULL);
  CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6);
  while (go_on()) {
    if (is("ring"))
      CHECK(ring_transfer(&ring, IORING_OP_READ, ends[1], bytes, size) > 0);
    else
      CHECK_EQ(transfer(ends[1], file, size), size);
  }
  close(ends[1]);
  WAIT_OK(child);
  return ok();
}
