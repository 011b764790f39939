#include "pager/core/state/page_states.h"

namespace farheap {

PageStates::PageStates(Store& store, Statistics& statistics)
    : store_(store),
      statistics_(statistics),
      budget_(statistics.budget_bytes / kPageSize),
      policy_(budget_) {}

void PageStates::SetBudget(uint64_t bytes) {
  statistics_.budget_bytes = bytes;
  budget_ = bytes / kPageSize;
  policy_.SetCapacity(budget_);
}

size_t PageStates::Shortfall() const {
  const size_t wanted = used() - leaving_ + headroom();
  return wanted > limit() ? wanted - limit() : 0;
}

void PageStates::SetResident(size_t pages) {
  resident_ = pages;
  statistics_.local_bytes = pages * kPageSize;
  statistics_.peak_local_bytes = std::max(statistics_.peak_local_bytes, statistics_.local_bytes);
}

void PageStates::Admit(AddressSpace& space, PageNumber number, Page& page, Admission admission) {
  if (page.state == PageState::kResidentUncharged) --space.uncounted;
  // A remove event comes before its drop, so a page that is put in meanwhile goes with the others.
  if (page.away()) page.may_be_zeros = space.InMappingCall();
  if (page.state == PageState::kUntouched) page.may_be_zeros = true;
  page.set_frame(
      policy_.Admit({space.id, number}, admission, page.away() ? page.history() : EvictionHistory{}));
  page.state = PageState::kLocal;
  page.watched = false;
  SetResident(resident_ + 1);
}

void PageStates::StartLeaving(Page& page) {
  page.state = PageState::kEvicting;
  ++leaving_;
}

void PageStates::Stay(Page& page) {
  page.state = PageState::kLocal;
  --leaving_;
}

void PageStates::Leave(Page& page) {
  SetUnevictable(page, false);
  page.set_history(policy_.Evicted(page.frame()));
  page.state = PageState::kRemote;
  page.shared = false;
  if (page.dirty()) page = Page();
  --leaving_;
  SetResident(resident_ - 1);
  ++statistics_.pages_evicted;
}

void PageStates::FreeFrame(Page& page) {
  SetUnevictable(page, false);
  policy_.Forget(page.frame());
  SetResident(resident_ - 1);
}

void PageStates::Uncount(AddressSpace& space, Page& page) {
  FreeFrame(page);
  page.state = PageState::kResidentUncharged;
  ++space.uncounted;
  space.count_from = 0;
}

void PageStates::Discard(AddressSpace& space, Page& page) {
  if (page.state == PageState::kEvicting) Stay(page);
  if (page.state == PageState::kLocal) FreeFrame(page);
  if (page.state == PageState::kResidentUncharged) --space.uncounted;
  MarkDirty(page);
  page = Page();
}

void PageStates::Lose(AddressSpace& space, Page& page) {
  Discard(space, page);
  page.state = PageState::kLost;
}

void PageStates::MarkDirty(Page& page) {
  if (!page.dirty()) store_.Release(std::exchange(page.slot, Slot::kNone));
}

void PageStates::SetUnevictable(Page& page, bool unevictable) {
  if (page.unevictable == unevictable) return;
  page.unevictable = unevictable;
  unevictable_ = unevictable ? unevictable_ + 1 : unevictable_ - 1;
}

void PageStates::Requeue(Page& page) {
  SetUnevictable(page, false);
  policy_.Return(page.frame());
}

}  // namespace farheap
