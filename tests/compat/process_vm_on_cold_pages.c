// process_vm_readv and process_vm_writev reach the cold pages of a sleeping child.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / 2;
  u8 *theirs = cold_heap(size, 1), *mine = cold_heap(size, 2);
  int link[2];
  CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, link), 0);
  pid_t child = must_fork();
  if (child == 0) {
    close(link[0]);
    make_cold(theirs, size, 3);
    post(link[1]);
    if (read(link[1], &(char){0}, 1) != 1) _exit(0);
    churn();
    VERIFY(theirs, size, 4);
    _exit(0);
  }
  close(link[1]);
  await(link[0]);
  struct iovec local = {mine, size}, remote = {theirs, size};
  ssize_t n = process_vm_readv(child, &local, 1, &remote, 1, 0);
  if (n < 0 && (errno == ENOSYS || errno == EPERM)) skip("process_vm_readv");
  CHECK_EQ(n, size);
  VERIFY(mine, size, 3);
  fill(mine, size, 4);
  CHECK_EQ(process_vm_writev(child, &local, 1, &remote, 1, 0), size);
  post(link[0]);
  WAIT_OK(child);
  VERIFY(theirs, size, 1);
  return ok();
}
