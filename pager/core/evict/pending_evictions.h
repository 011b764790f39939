#pragma once

#include "pager/core/evict/retry_queue.h"
#include "pager/core/state/page_states.h"

namespace farheap {

// Follows each eviction order from the pager to the agent and back.
class PendingEvictions {
 public:
  PendingEvictions(PageStates& states, Store& store, RetryQueue& parking, Statistics& statistics,
                   const Time& now)
      : states_(states), store_(store), retry_queue_(parking), statistics_(statistics), now_(now) {}

  // The page is local, its frame is out of the policy's order, and the agent has a free order.
  void Issue(AddressSpace& space, PageNumber number, Page& page, bool unshare);
  // Applies the orders that the agent is through with. Every event that was read must have been applied.
  bool Collect(AddressSpace& space, uint32_t most);
  // Ends the order of a leaving page at once, either way. False if it is too late for that: the agent is
  // dropping the page, which is stored by now; or was stopped with it out of reach; or, without the event
  // lock, may be moving it.
  bool Cancel(AddressSpace& space, Page& page, bool holding_event_lock);
  // False while some page of the range is still on its way out.
  bool CancelRange(AddressSpace& space, PageRange pages);
  // Recalls all that can be, from an agent that has stalled.
  void CancelAll(AddressSpace& space);
  // Forgets a page that the program has given up. The caller holds the event lock, or has held it since the
  // page was last ordered out.
  void Discard(AddressSpace& space, Page& page);
  // Whether the agent is dropping this leaving page.
  static bool IsBeingDropped(const AddressSpace& space, const Page& page);
  // The agent is gone. A page of which it had the only copy is lost.
  void Abandon(AddressSpace& space);

  // Whether a remove event for this leaving page is the echo of the agent's own drop.
  static bool ClaimRemoveEvent(AddressSpace& space, const Page& page);

  // Whether a mapping call has kept all pages from leaving for a while. It may be waiting for a fault.
  bool Gated() const { return gated_since_ && gated_at_ - *gated_since_ > std::chrono::milliseconds(20); }
  void ForgetGate() { gated_since_.reset(); }

  void MarkUnevictable(AddressSpace& space, PageNumber number, Page& page);

 private:
  void Finish(AddressSpace& space, uint16_t index, EvictionStatus phase);
  void WriteBack(AgentLink& agent, uint16_t index, Page& page);

  PageStates& states_;
  Store& store_;
  RetryQueue& retry_queue_;
  Statistics& statistics_;
  const Time& now_;
  std::optional<Time> gated_since_;
  Time gated_at_;  // The latest report: an agent that is merely slow is waited for.
};

}  // namespace farheap
