// One blocking write or sendmsg carries a whole cold buffer to a reader whose buffer is cold too.
#include "check.h"

static u8* from;
static int fd[2];

static void* sender(void* use_socket) {
  struct iovec parts[] = {{from, 777}, {from + 777, ws / 2 - 777}};
  struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
  CHECK_EQ(use_socket ? sendmsg(fd[1], &message, 0) : write(fd[1], from, ws / 2), ws / 2);
  return NULL;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* to = cold_heap(ws / 2, 9);
  for (int use_socket = 0; use_socket < 2; use_socket++) {
    from = cold_heap(ws / 2, use_socket + 1);
    CHECK_EQ(use_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, fd) : pipe(fd), 0);
    pthread_t thread = spawn(sender, use_socket);
    if (use_socket)
      CHECK_EQ(recv(fd[0], to, ws / 2, MSG_WAITALL), ws / 2);
    else
      read_all(fd[0], to, ws / 2);
    join(thread);
    VERIFY(to, ws / 2, use_socket + 1);
  }
  return ok();
}
