#pragma once

#include "pager/core/state/agent.h"

namespace farheap {

// The pager's side of eviction by UFFDIO_MOVE. An address can mean other memory as soon as its event has been
// read, so the agent holds the event lock across each move, and the pager holds it while it reads events.
class MoveEviction {
 public:
  // Never waits. A stopped agent's lock is taken from it.
  bool TryLock(Agent& agent);
  void Unlock(Agent& agent) const { agent.channel().lock.store(unlock_to_, std::memory_order_release); }

  // For an agent that is stopped or dead. Ends the orders that it was moving, except that those whose bytes
  // cannot be read become kInterrupted.
  static void FinishInterrupted(Agent& agent);

 private:
  bool Seize(Agent& agent);

  EventLock unlock_to_ = EventLock::kFree;
};

}  // namespace farheap
