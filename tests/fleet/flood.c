// flood SOCKET: connects to a host service without pause, from eight threads. Half of them keep their last
// connections open, and the others ask for the list of pools. Says "ready" after some tries.
#include "check.h"

#include <sys/socket.h>
#include <sys/un.h>

static struct sockaddr_un address = {AF_UNIX};

static void* flood(void* argument) {
  const bool keeps = (uintptr_t)argument % 2 == 0;
  const uint32_t list_pools[128] = {7};
  int kept[512];
  for (size_t tries = 0, count = 0;; tries++) {
    if (argument == NULL && tries == 20000) CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6);
    int own = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    const bool connected = connect(own, (struct sockaddr*)&address, sizeof address) == 0;
    if (connected && !keeps) send(own, list_pools, sizeof list_pools, MSG_NOSIGNAL);
    if (connected && keeps) {
      const int oldest = count >= 512 ? kept[count % 512] : -1;
      kept[count++ % 512] = own;
      own = oldest;
    }
    close(own);
  }
  return NULL;
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  strncpy(address.sun_path, argv[1], sizeof address.sun_path - 1);
  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
  for (int i = 1; i < 8; i++) spawn(flood, i);
  flood(NULL);
}
