#pragma once

#include <array>
#include <map>
#include <set>

#include "common/base/result.h"
#include "common/base/units.h"
#include "common/os/fd.h"
#include "common/os/poller.h"

namespace farheap {

// Keeps the userfaultfds of a process and its descendants open even if the pager and the supervisor are both
// killed, so that a child without an agent waits instead of reading zeros. They lie unread in a socket, which
// an io_uring keeps open that all those processes have mapped.
//
// Reading a fork event lets the fork go on, before the child's userfaultfd can be put there. So each address
// space has a second userfaultfd, its gate, for one page above the signal pages. A fork raises its events in
// the order of addresses and waits for each, and the gate's is read when the child's userfaultfd is held.
class UserfaultHolder {
 public:
  // The ring has the first socket.
  UserfaultHolder(std::array<Fd, 2> sockets, Poller& poller)
      : sockets_(std::move(sockets)), poller_(poller) {}
  UserfaultHolder(const UserfaultHolder&) = delete;
  UserfaultHolder& operator=(const UserfaultHolder&) = delete;
  ~UserfaultHolder() { ReleaseAll(); }

  // False if it cannot be held. The caller keeps the descriptor open until Release.
  bool Hold(int userfault);
  // It may stay open a while longer, so this is for an address space that has ended.
  void Release(int userfault);
  // Closes every gate and copy at once, and holds nothing from then on.
  void ReleaseAll();

  // Takes a userfaultfd that has been enabled and has its page. The poller then reports it as kGate.
  Status AddGate(Fd gate);
  bool HasGate(int gate) const { return gates_.contains(gate); }
  // Lets the forks go on that wait at this gate.
  Status OpenGate(int gate);

 private:
  // Replaces the socket's messages by as few as hold what is still needed.
  void Repack();
  void DropMessages(size_t count);
  void CloseEndedGates();

  std::array<Fd, 2> sockets_;
  Poller& poller_;
  std::set<int> held_;
  std::map<int, Fd> gates_;
  size_t messages_ = 0;
  size_t released_ = 0;  // Since the socket was last repacked.
};

}  // namespace farheap
