#include "pager/core/evict/pending_evictions.h"

#include "pager/core/fault/fingerprint.h"

namespace farheap {
namespace {

bool Dropping(EvictionStatus phase) {
  return phase == EvictionStatus::kSaved || phase == EvictionStatus::kDropTried;
}

}  // namespace

void PendingEvictions::Issue(AddressSpace& space, PageNumber number, Page& page, bool unshare) {
  page.set_order(
      space.agent->Add({.page = number, .fingerprint = page.fingerprint()}, page.dirty(), unshare));
  states_.StartLeaving(page);
}

bool PendingEvictions::Collect(AddressSpace& space, uint32_t most) {
  AgentLink& agent = *space.agent;
  return agent.Collect(now_, most, [&](uint16_t index) { Finish(space, index, agent.phase(index).load()); });
}

bool PendingEvictions::Cancel(AddressSpace& space, Page& page, bool holding_event_lock) {
  AgentLink& agent = *space.agent;
  const uint16_t index = page.order();
  EvictionStatus phase = agent.phase(index).load();
  while (phase == EvictionStatus::kPending || phase == EvictionStatus::kCopying) {
    if (agent.phase(index).compare_exchange_weak(phase, EvictionStatus::kCancelled))
      phase = EvictionStatus::kCancelled;
  }
  if (Dropping(phase)) {
    WriteBack(agent, index, page);
    return false;
  }
  // Under the lock, an order is still moving only if the lock was seized and the move revoked.
  if (phase == EvictionStatus::kInterrupted || (phase == EvictionStatus::kMoving && !holding_event_lock))
    return false;
  Finish(space, index, phase);
  return true;
}

bool PendingEvictions::CancelRange(AddressSpace& space, PageRange pages) {
  bool settled = true;
  space.pages.ForEach(pages, [&](PageNumber, Page& page) {
    if (page.state == PageState::kEvicting && !Cancel(space, page, false)) settled = false;
  });
  return settled;
}

void PendingEvictions::CancelAll(AddressSpace& space) {
  for (uint16_t index = 0; index < AgentChannel::kOrders; ++index) {
    const AgentLink::Record& record = space.agent->record(index);
    if (record.open) Cancel(space, space.pages.Get(record.page), false);
  }
}

void PendingEvictions::Discard(AddressSpace& space, Page& page) {
  if (page.state != PageState::kEvicting || Cancel(space, page, true)) return states_.Discard(space, page);
  space.agent->record(page.order()).discarded = true;
  // Nothing may be put at this address until the agent's drop is over.
  if (!IsBeingDropped(space, page)) Finish(space, page.order(), EvictionStatus::kCancelled);
}

bool PendingEvictions::IsBeingDropped(const AddressSpace& space, const Page& page) {
  return Dropping(space.agent->phase(page.order()).load());
}

void PendingEvictions::Abandon(AddressSpace& space) {
  AgentLink& agent = *space.agent;
  agent.FinishInterruptedMove();
  for (uint16_t index = 0; index < AgentChannel::kOrders; ++index) {
    if (!agent.record(index).open) continue;
    const EvictionStatus phase = agent.phase(index).load();
    // A thread that is being killed drops pages without waiting for its event to be read.
    Finish(space, index, Dropping(phase) ? EvictionStatus::kMoved : phase);
    if (phase != EvictionStatus::kInterrupted) continue;
    states_.Lose(space, space.pages.Get(agent.record(index).page));
    space.orphaned = true;
  }
}

bool PendingEvictions::ClaimRemoveEvent(AddressSpace& space, const Page& page) {
  AgentLink::Record& record = space.agent->record(page.order());
  return IsBeingDropped(space, page) && !std::exchange(record.drop_seen, true);
}

void PendingEvictions::MarkUnevictable(AddressSpace& space, PageNumber number, Page& page) {
  states_.SetUnevictable(page, true);
  retry_queue_.Add({space.id, number}, now_);
}

void PendingEvictions::Finish(AddressSpace& space, uint16_t index, EvictionStatus phase) {
  AgentLink::Record& record = space.agent->record(index);
  Page& page = space.pages.Get(record.page);
  record.open = false;
  if (space.agent->may_be_zeros(index)) page.may_be_zeros = true;
  if (record.discarded || (phase == EvictionStatus::kAbsent && page.may_be_zeros))
    return states_.Discard(space, page);
  if (phase == EvictionStatus::kMoved || (Dropping(phase) && record.drop_seen)) {
    WriteBack(*space.agent, index, page);
    if (page.unevictable) retry_queue_.NoteSuccess();
    gated_since_.reset();
    return states_.Leave(page);
  }
  if (phase == EvictionStatus::kLockBusy) {
    gated_since_ = gated_since_.value_or(now_);
    gated_at_ = now_;
  }
  states_.Stay(page);
  page.set_fingerprint(record.fingerprint);
  // The kernel gives the same answer for a shared page as for a pinned one.
  if (phase == EvictionStatus::kRefused) page.shared = true;
  if (phase == EvictionStatus::kRefused || phase == EvictionStatus::kKept ||
      phase == EvictionStatus::kAbsent || Dropping(phase)) {
    MarkUnevictable(space, record.page, page);
  } else {
    states_.Requeue(page);
  }
}

void PendingEvictions::WriteBack(AgentLink& agent, uint16_t index, Page& page) {
  AgentLink::Record& record = agent.record(index);
  if (std::exchange(record.secured, true) || record.discarded) return;
  if (!page.dirty()) {
    page.rewritten = false;
    return;
  }
  const PageBytes bytes = agent.contents(index);
  if (IsAllZero(bytes)) return;
  if (page.watched) page.rewritten = Fingerprint(bytes) != record.fingerprint;
  page.slot = store_.Put(bytes);
  ++statistics_.pages_written;
}

}  // namespace farheap
