#include "pager/core/evict/move_eviction.h"

namespace farheap {

bool MoveEviction::TryLock(Agent& agent) {
  EventLock expected = EventLock::kFree;
  unlock_to_ = EventLock::kFree;
  const bool locked = agent.channel().lock.compare_exchange_strong(expected, EventLock::kPager);
  agent.channel().pager_wants_lock.store(!locked, std::memory_order_relaxed);
  return locked || (agent.stalled() && Seize(agent));
}

// A thread in munmap cannot stop until its event is read. If a stopped agent kept the lock, a debugger or a
// shell would wait for ever.
bool MoveEviction::Seize(Agent& agent) {
  EventLock expected = EventLock::kAgent;
  if (!agent.channel().lock.compare_exchange_strong(expected, EventLock::kSeized)) return false;
  unlock_to_ = EventLock::kAgent;
  std::atomic_ref(agent.channel().move.mode).store(AgentChannel::kRevoked);
  std::atomic_ref(agent.channel().mark.mode).store(AgentChannel::kRevoked);
  // A stopped thread is in no system call, so its move has either happened or will now be refused.
  if (!agent.port().Stopped()) {
    Unlock(agent);
    return false;
  }
  FinishInterrupted(agent);
  // A page that it has moved gets no marker now.
  agent.channel().left_unmarked = true;
  // An event could fork or move a page that cannot be read from the staging area, and nobody could follow
  // that.
  bool out_of_reach = false;
  agent.ForEachOpen([&](uint16_t index) {
    out_of_reach = out_of_reach || agent.status(index) == EvictionStatus::kInterrupted;
  });
  if (out_of_reach) Unlock(agent);
  return !out_of_reach;
}

void MoveEviction::FinishInterrupted(Agent& agent) {
  agent.ForEachOpen([&](uint16_t index) {
    Order& order = agent.order(index);
    if (!by_pager::kRecover.from.Contains(agent.status(index))) return;
    // A clean page is stored already. If it did stay, it is still write-protected.
    PagerTransition transition = order.dirty ? by_pager::kInterrupt : by_pager::kRecover;
    std::array<std::byte, kPageSize> bytes;
    if (order.dirty && agent.port().ReadMemory(order.staging, bytes)) {
      const bool zeros = IsAllZero(bytes);
      if (zeros) order.may_be_zeros = true;
      if (!zeros) std::ranges::copy(bytes, agent.contents(index).begin());
      transition = zeros ? by_pager::kRevoke : by_pager::kRecover;
    }
    agent.Take(index, transition);
  });
}

}  // namespace farheap
