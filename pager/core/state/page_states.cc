#include "pager/core/state/page_states.h"

namespace farheap {

Ledger::Ledger(Store& store, Statistics& statistics)
    : store_(store),
      statistics_(statistics),
      budget_(statistics.budget_bytes / kPageSize),
      policy_(budget_) {}

void Ledger::SetBudget(uint64_t bytes) {
  statistics_.budget_bytes = bytes;
  budget_ = bytes / kPageSize;
  policy_.SetCapacity(budget_);
}

size_t Ledger::Shortfall() const {
  const size_t wanted = used() - leaving_ + headroom();
  return wanted > limit() ? wanted - limit() : 0;
}

void Ledger::SetResident(size_t pages) {
  resident_ = pages;
  statistics_.local_bytes = pages * kPageSize;
  statistics_.peak_local_bytes = std::max(statistics_.peak_local_bytes, statistics_.local_bytes);
}

void Ledger::Admit(Space& space, PageNumber number, Page& page, Admission admission) {
  if (page.state == PageState::kUncounted) --space.uncounted;
  // A remove event comes before its drop, so a page that is put in meanwhile goes with the others.
  if (page.away()) page.may_be_zeros = space.InMappingCall();
  if (page.state == PageState::kUntouched) page.may_be_zeros = true;
  page.set_frame(policy_.Admit({space.id, number}, admission, page.away() ? page.history() : History{}));
  page.state = PageState::kLocal;
  page.watched = false;
  SetResident(resident_ + 1);
}

void Ledger::StartLeaving(Page& page) {
  page.state = PageState::kLeaving;
  ++leaving_;
}

void Ledger::Stay(Page& page) {
  page.state = PageState::kLocal;
  --leaving_;
}

void Ledger::Leave(Page& page) {
  SetParked(page, false);
  page.set_history(policy_.Evicted(page.frame()));
  page.state = PageState::kFar;
  page.shared = false;
  if (page.dirty()) page = Page();
  --leaving_;
  SetResident(resident_ - 1);
  ++statistics_.pages_evicted;
}

void Ledger::FreeFrame(Page& page) {
  SetParked(page, false);
  policy_.Forget(page.frame());
  SetResident(resident_ - 1);
}

void Ledger::Uncount(Space& space, Page& page) {
  FreeFrame(page);
  page.state = PageState::kUncounted;
  ++space.uncounted;
  space.count_from = 0;
}

void Ledger::Discard(Space& space, Page& page) {
  if (page.state == PageState::kLeaving) Stay(page);
  if (page.state == PageState::kLocal) FreeFrame(page);
  if (page.state == PageState::kUncounted) --space.uncounted;
  MarkDirty(page);
  page = Page();
}

void Ledger::Lose(Space& space, Page& page) {
  Discard(space, page);
  page.state = PageState::kLost;
}

void Ledger::MarkDirty(Page& page) {
  if (!page.dirty()) store_.Release(std::exchange(page.slot, Slot::kNone));
}

void Ledger::SetParked(Page& page, bool parked) {
  if (page.parked == parked) return;
  page.parked = parked;
  parked_ = parked ? parked_ + 1 : parked_ - 1;
}

void Ledger::Requeue(Page& page) {
  SetParked(page, false);
  policy_.Return(page.frame());
}

}  // namespace farheap
