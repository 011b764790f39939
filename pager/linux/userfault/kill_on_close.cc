#include "pager/linux/userfault/kill_on_close.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <csignal>

#include "pager/linux/proc/process_scan.h"
#include "pager/protocol/handshake.h"

namespace farheap {

// Whichever socket of the pair closes first raises the other's signal, and only then lets go of the
// descriptors that wait in its queue.
std::unique_ptr<KillOnClose> KillOnClose::Arrange(pid_t victim, int userfault) {
  // The first process of a PID namespace ignores a signal that is sent in this way.
  if (MayBeInit(victim) || kill(victim, 0) != 0) return nullptr;
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return nullptr;
  auto result = std::make_unique<KillOnClose>();
  result->sockets_ = {Fd(ends[0]), Fd(ends[1])};
  for (const int end : ends) {
    if (Send(end, char{}, {&userfault, 1}) != 0) return nullptr;
  }
  for (const int end : ends) {
    if (fcntl(end, F_SETOWN, victim) != 0 || fcntl(end, F_SETSIG, SIGKILL) != 0 ||
        fcntl(end, F_SETFL, O_ASYNC) != 0) {
      return nullptr;
    }
  }
  return result;
}

KillOnClose::~KillOnClose() {
  for (const Fd& socket : sockets_) fcntl(socket.get(), F_SETFL, 0);
}

}  // namespace farheap
