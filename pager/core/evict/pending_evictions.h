#pragma once

#include "pager/core/evict/drop_eviction.h"
#include "pager/core/evict/retry_queue.h"
#include "pager/core/state/job_state.h"

namespace farheap {

// Follows each eviction order from the pager to the agent and back.
class PendingEvictions {
 public:
  enum class Holding : uint8_t { kNothing, kEventLock };

  PendingEvictions(JobState& job, RetryQueue& retries, DropEviction& drops)
      : job_(job), retries_(retries), drops_(drops) {}

  // The page is resident and no candidate of the policy's, and the agent has a free order.
  void Issue(AddressSpace& space, PageNumber number, Page& page, bool unshare);
  // Ends the orders that the agent has not been shown. Their pages are tried again later.
  void Withhold(AddressSpace& space);
  // Applies the orders that the agent is through with. Every event that was read must have been applied.
  bool Collect(AddressSpace& space, uint32_t most);

  // Ends a page's eviction at once, if it has one: the page is then either resident or gone. It is too late
  // for that, and the result is false, if the agent is dropping the page, was stopped with it out of reach,
  // or may be moving it right now. A page that is being dropped has been stored by then.
  bool Cancel(AddressSpace& space, Page& page, Holding holding = Holding::kNothing);
  // False while some page of the range is still on its way out.
  bool CancelRange(AddressSpace& space, PageRange pages, Holding holding = Holding::kNothing);
  // Forgets a page that the program has given up. The caller holds the event lock, or has held it since the
  // page was last ordered out.
  void Discard(AddressSpace& space, Page& page);
  // Gives up a page that is far, or whose eviction could not be cancelled.
  void Lose(AddressSpace& space, Page& page);
  // The agent is gone. A page of which it had the only copy is lost.
  void Abandon(AddressSpace& space);

  static bool IsBeingDropped(const AddressSpace& space, const Page& page) {
    return page.is(PageState::kEvicting) && DropEviction::IsDropping(space.agent()->status(page.order()));
  }
  void RetryLater(FrameId frame);

 private:
  // Tells the store of the pages that the first `count` ready orders will put.
  void StartBatch(const AddressSpace& space, uint32_t count);
  void Finish(AddressSpace& space, uint16_t index, EvictionStatus status);
  void WriteBack(Agent& agent, uint16_t index, Page& page);

  JobState& job_;
  RetryQueue& retries_;
  DropEviction& drops_;
  std::vector<NewPage> pages_of_batch_;
  std::span<NewPage> batch_;  // Those that Collect has not come to yet.
};

}  // namespace farheap
