#include "pager/core/evict/pending_evictions.h"

#include "pager/core/evict/move_eviction.h"

namespace farheap {

using enum EvictionStatus;

void PendingEvictions::Issue(AddressSpace& space, PageNumber number, Page& page, bool unshare) {
  // Without moves all far memory is the preload's, even what has grown while there was no agent to report it.
  const bool move_only = job_.kernel.can_move ? !space.MayDrop(number) : space.habits().unmaps_unannounced;
  const uint16_t index = space.agent()->Add(number, page.dirty(), unshare, move_only);
  space.agent()->order(index).mark = job_.kernel.has_markers;
  job_.pages.StartEviction(page, index);
}

void PendingEvictions::Withhold(AddressSpace& space) {
  space.agent()->ForEachUnpublished([&](uint16_t index) {
    space.agent()->Take(index, by_pager::kWithhold);
    Finish(space, index, kKept);
  });
}

bool PendingEvictions::Collect(AddressSpace& space, uint32_t most) {
  Agent& agent = *space.agent();
  const uint32_t count = std::min(agent.ready(), most);
  if (count == 0) return false;
  StartBatch(space, count);
  agent.Collect(job_.now, count, [&](uint16_t index) {
    const PageNumber number = agent.record(index).page;
    Finish(space, index, agent.status(index));
    if (agent.status(index) != kKept || space.Unsettled(number) || !job_.HasOwnFrame(space, number)) return;
    // The program may have locked the page so that it never faults.
    const Page& page = space.pages().Get(number);
    if (page.dirty() && !page.shared()) space.memory().Unprotect(OnePage(number), false);
  });
  job_.store.EndBatch();
  batch_ = {};
  return true;
}

void PendingEvictions::StartBatch(const AddressSpace& space, uint32_t count) {
  Agent& agent = *space.agent();
  pages_of_batch_.clear();
  for (uint32_t i = 0; i < count; ++i) {
    const uint16_t index = agent.IndexOfReady(i);
    const Agent::Record& record = agent.record(index);
    if (record.open && !record.stored && !record.discarded && agent.status(index) == kMoved &&
        space.pages().Find(record.page)->dirty())
      pages_of_batch_.emplace_back(PageBytes(agent.contents(index)));
  }
  job_.store.StartBatch(batch_ = pages_of_batch_);
}

bool PendingEvictions::Cancel(AddressSpace& space, Page& page, Holding holding) {
  if (!page.is(PageState::kEvicting)) return true;
  Agent& agent = *space.agent();
  const uint16_t index = page.order();
  EvictionStatus status = agent.status(index);
  // An order that the agent was moving a moment ago can be pending again.
  while (by_pager::kCancel.from.Contains(status))
    status = agent.Take(index, by_pager::kCancel) ? kCancelled : agent.status(index);
  const bool dropped = status == kDropTried && agent.record(index).drop_seen;
  if (DropEviction::IsDropping(status) && !dropped) {
    WriteBack(agent, index, page);
    return false;
  }
  // Under the lock, an order is still moving only if the lock was seized and the move revoked.
  if (status == kInterrupted || (status == kMoving && holding != Holding::kEventLock)) return false;
  Finish(space, index, status);
  return true;
}

bool PendingEvictions::CancelRange(AddressSpace& space, PageRange pages, Holding holding) {
  if (!space.HasOrders()) return true;
  bool settled = true;
  space.agent()->ForEachOpen([&](uint16_t index) {
    const PageNumber number = space.agent()->record(index).page;
    if (pages.Contains(number) && !Cancel(space, space.pages().Get(number), holding)) settled = false;
  });
  return settled;
}

void PendingEvictions::Discard(AddressSpace& space, Page& page) {
  if (Cancel(space, page, Holding::kEventLock)) {
    if (!page.is(PageState::kUntouched)) job_.pages.Discard(space, page);
    return;
  }
  space.agent()->record(page.order()).discarded = true;
  // Nothing may be put at this address until the agent's drop is over.
  if (!IsBeingDropped(space, page)) Finish(space, page.order(), kCancelled);
}

void PendingEvictions::Lose(AddressSpace& space, Page& page) {
  if (page.is(PageState::kEvicting)) space.agent()->record(page.order()).open = false;
  job_.pages.Lose(space, page);
}

void PendingEvictions::Abandon(AddressSpace& space) {
  Agent& agent = *space.agent();
  MoveEviction::FinishInterrupted(agent);
  agent.ForEachOpen([&](uint16_t index) {
    const EvictionStatus status = agent.status(index);
    if (status == kInterrupted) {
      space.Orphan();
      return Lose(space, space.pages().Get(agent.record(index).page));
    }
    // A thread that is being killed drops pages without waiting for its event to be read.
    Finish(space, index, DropEviction::IsDropping(status) ? kMoved : status);
  });
}

void PendingEvictions::RetryLater(FrameId frame) {
  job_.policy.Withdraw(frame);
  job_.frames.SetUnevictable(frame, true);
  retries_.Add(frame, job_.now);
}

void PendingEvictions::Finish(AddressSpace& space, uint16_t index, EvictionStatus status) {
  Agent& agent = *space.agent();
  Agent::Record& record = agent.record(index);
  Page& page = space.pages().Get(record.page);
  record.open = false;
  if (agent.order(index).may_be_zeros) PageStates::AllowZeros(page);
  const bool vanished = status == kAbsent && page.may_be_zeros();
  if (vanished && job_.kernel.has_markers) space.scans().dropped.Assign(OnePage(record.page), true);
  if (record.discarded || vanished) return job_.pages.Discard(space, page);
  const bool dropping = DropEviction::IsDropping(status);
  if (status == kMoved || (dropping && record.drop_seen)) {
    WriteBack(agent, index, page);
    if (job_.frames.unevictable(page.frame())) retries_.NoteSuccess();
    drops_.NoteProgress();
    const bool marked = agent.order(index).marked;
    if (page.stored() && marked) PageStates::NoteMarker(page);
    if (page.stored() && !marked && job_.kernel.has_markers) space.unmarked().numbers.push_back(record.page);
    // A page of zeros is forgotten, so its marker has to go. An agent that was stopped may not have reported
    // it.
    if (!page.stored() && agent.order(index).mark) space.scans().wanted.Assign(OnePage(record.page), true);
    return job_.pages.FinishEviction(page);
  }
  if (status == kLockBusy) drops_.NoteLockBusy(job_.now);
  job_.pages.CancelEviction({space.id(), record.page}, page);
  // The kernel gives the same answer for a shared page as for a pinned one.
  if (status == kRefused) PageStates::MarkShared(page);
  if (status == kRefused || status == kKept || status == kAbsent || dropping) return RetryLater(page.frame());
  job_.frames.Requeue(page.frame());
}

void PendingEvictions::WriteBack(Agent& agent, uint16_t index, Page& page) {
  Agent::Record& record = agent.record(index);
  if (std::exchange(record.stored, true) || record.discarded) return;
  const PageBytes bytes(agent.contents(index));
  const bool in_batch = !batch_.empty() && batch_.front().bytes.data() == bytes.data();
  job_.pages.WriteBack(record.page, page, in_batch ? batch_.front() : bytes);
  if (in_batch) batch_ = batch_.subspan(1);
}

}  // namespace farheap
