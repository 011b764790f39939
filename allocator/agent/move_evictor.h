#pragma once

#include "allocator/agent/agent_kernel.h"
#include "allocator/agent/orders.h"

namespace farheap {

// Evicts by UFFDIO_MOVE, which is atomic and refuses a pinned page. Moved pages wait in a staging area, and
// are freed together.
class MoveEvictor {
 public:
  MoveEvictor(AgentKernel& kernel, AgentChannel& channel, std::byte* staging, bool executable)
      : kernel_(kernel), channel_(channel), staging_(staging), executable_(executable) {}

  // Makes the pages that a fork may have shared this process's own, or they could not move.
  void Unshare(Orders orders);
  // The same for those that have stayed all the same, such as write-only pages. They can move at their next
  // order.
  void UnshareByWriting(Orders orders);
  // Orders that the kernel refuses for their mapping's sake are left pending. True if there are any.
  bool Evict(Orders orders);
  void FreeStaged();

 private:
  // Returns how many pages left, or -errno.
  long Move(Orders run);
  static size_t CountMoved(Orders run, size_t reported, long error);
  bool MakeRoom(size_t pages);
  void LockEvents();
  void ChangeEventLock(EventLock from, EventLock to);

  AgentKernel& kernel_;
  AgentChannel& channel_;
  std::byte* const staging_;
  const bool executable_;
  bool open_ = false;
  size_t staged_ = 0;
};

}  // namespace farheap
