#include "pager/core/evict/pending_evictions.h"

#include "pager/core/fault/fingerprint.h"

namespace farheap {
namespace {

bool Dropping(Phase phase) { return phase == Phase::kSaved || phase == Phase::kDropTried; }

}  // namespace

void Orders::Issue(Space& space, PageNumber number, Page& page, bool unshare) {
  page.set_order(
      space.agent->Add({.page = number, .fingerprint = page.fingerprint()}, page.dirty(), unshare));
  ledger_.StartLeaving(page);
}

bool Orders::Collect(Space& space, uint32_t most) {
  AgentLink& agent = *space.agent;
  return agent.Collect(now_, most, [&](uint16_t index) { Finish(space, index, agent.phase(index).load()); });
}

bool Orders::Recall(Space& space, Page& page, bool holding_event_lock) {
  AgentLink& agent = *space.agent;
  const uint16_t index = page.order();
  Phase phase = agent.phase(index).load();
  while (phase == Phase::kPending || phase == Phase::kCopying) {
    if (agent.phase(index).compare_exchange_weak(phase, Phase::kCancelled)) phase = Phase::kCancelled;
  }
  if (Dropping(phase)) {
    Secure(agent, index, page);
    return false;
  }
  // Under the lock, an order is still moving only if the lock was seized and the move revoked.
  if (phase == Phase::kInterrupted || (phase == Phase::kMoving && !holding_event_lock)) return false;
  Finish(space, index, phase);
  return true;
}

bool Orders::RecallRange(Space& space, PageRange pages) {
  bool settled = true;
  space.pages.ForEach(pages, [&](PageNumber, Page& page) {
    if (page.state == PageState::kLeaving && !Recall(space, page, false)) settled = false;
  });
  return settled;
}

void Orders::RecallAll(Space& space) {
  for (uint16_t index = 0; index < Channel::kOrders; ++index) {
    const AgentLink::Record& record = space.agent->record(index);
    if (record.open) Recall(space, space.pages.Get(record.page), false);
  }
}

void Orders::Discard(Space& space, Page& page) {
  if (page.state != PageState::kLeaving || Recall(space, page, true)) return ledger_.Discard(space, page);
  space.agent->record(page.order()).discarded = true;
  // Nothing may be put at this address until the agent's drop is over.
  if (!IsBeingDropped(space, page)) Finish(space, page.order(), Phase::kCancelled);
}

bool Orders::IsBeingDropped(const Space& space, const Page& page) {
  return Dropping(space.agent->phase(page.order()).load());
}

void Orders::Abandon(Space& space) {
  AgentLink& agent = *space.agent;
  agent.FinishInterruptedMove();
  for (uint16_t index = 0; index < Channel::kOrders; ++index) {
    if (!agent.record(index).open) continue;
    const Phase phase = agent.phase(index).load();
    // A thread that is being killed drops pages without waiting for its event to be read.
    Finish(space, index, Dropping(phase) ? Phase::kMoved : phase);
    if (phase != Phase::kInterrupted) continue;
    ledger_.Lose(space, space.pages.Get(agent.record(index).page));
    space.orphaned = true;
  }
}

bool Orders::ClaimRemoveEvent(Space& space, const Page& page) {
  AgentLink::Record& record = space.agent->record(page.order());
  return IsBeingDropped(space, page) && !std::exchange(record.drop_seen, true);
}

void Orders::Park(Space& space, PageNumber number, Page& page) {
  ledger_.SetParked(page, true);
  parking_.Add({space.id, number}, now_);
}

void Orders::Finish(Space& space, uint16_t index, Phase phase) {
  AgentLink::Record& record = space.agent->record(index);
  Page& page = space.pages.Get(record.page);
  record.open = false;
  if (space.agent->may_be_zeros(index)) page.may_be_zeros = true;
  if (record.discarded || (phase == Phase::kAbsent && page.may_be_zeros)) return ledger_.Discard(space, page);
  if (phase == Phase::kMoved || (Dropping(phase) && record.drop_seen)) {
    Secure(*space.agent, index, page);
    if (page.parked) parking_.NoteSuccess();
    gated_since_.reset();
    return ledger_.Leave(page);
  }
  if (phase == Phase::kGated) {
    gated_since_ = gated_since_.value_or(now_);
    gated_at_ = now_;
  }
  ledger_.Stay(page);
  page.set_fingerprint(record.fingerprint);
  // The kernel gives the same answer for a shared page as for a pinned one.
  if (phase == Phase::kRefused) page.shared = true;
  if (phase == Phase::kRefused || phase == Phase::kKept || phase == Phase::kAbsent || Dropping(phase)) {
    Park(space, record.page, page);
  } else {
    ledger_.Requeue(page);
  }
}

void Orders::Secure(AgentLink& agent, uint16_t index, Page& page) {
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
