#include "pager/core/mapping/earlier_forks.h"

namespace farheap {

void EarlierForks::Charge(AddressSpace& space, PageNumber number, Admission admission) {
  if (!space.habits().has_found || !IsShared(space, number)) {
    Page& page = space.pages().Get(number);
    job_.pages.Charge(space, number, page, admission);
    // A process that joins late has the last copy of what has left the others, so that shows as its own.
    if (space.habits().joined_late && IsFarAnywhere(number)) job_.frames.SetStored(page.frame(), true);
    return;
  }
  sharers_.clear();
  for (AddressSpace* other : job_.spaces.all()) {
    const Page* page = other->pages().Find(number);
    if (page != nullptr && page->present() && other->Evictable() && !other->Unsettled(number) &&
        IsShared(*other, number) && other->pages().Get(number).shared())
      sharers_.push_back(other);
  }
  const auto charged = std::ranges::find(sharers_, PageState::kResident,
                                         [&](AddressSpace* other) { return other->pages().StateOf(number); });
  AddressSpace& first = charged != sharers_.end() ? **charged : space;
  if (&first == &space) job_.pages.Charge(space, number, space.pages().Get(number), admission);
  const FrameId frame = first.pages().Get(number).frame();
  job_.frames.NoteFoundShared(frame);
  if (IsFarAnywhere(number)) job_.frames.SetStored(frame, true);
  if (std::ranges::count(sharers_, &space) == 0 && &first != &space) sharers_.push_back(&space);
  for (AddressSpace* sharer : sharers_) {
    if (sharer->pages().StateOf(number) != PageState::kResidentUncharged) continue;
    job_.Count(RareBranch::kFoundPageJoinsFrame);
    job_.pages.Join(*sharer, sharer->pages().Get(number), frame);
    ProtectLater(*sharer, number);
    ProtectLater(first, number);
  }
}

bool EarlierForks::IsFarAnywhere(PageNumber number) const {
  return std::ranges::any_of(job_.spaces.all(), [&](const AddressSpace* space) {
    const Page* page = space->pages().Find(number);
    return page != nullptr && page->stored() && !page->present();
  });
}

bool EarlierForks::IsShared(AddressSpace& space, PageNumber number) {
  const size_t offset = Index(number) % kBlockPages;
  if (const PageNumber block = number - PageCount(offset); std::exchange(block_, block) != block)
    shared_.clear();
  const auto [known, is_new] = shared_.try_emplace(space.id());
  if (is_new && !space.memory().ReadSharing(block_, known->second)) known->second = {};
  return known->second.at(offset);
}

void EarlierForks::ProtectLater(AddressSpace& space, PageNumber number) {
  std::vector<PageRange>& ranges = space.fork_duties().to_protect;
  if (ranges.empty() || (ranges.back().end != number && !ranges.back().Contains(number)))
    ranges.push_back({number, number});
  ranges.back().end = std::max(ranges.back().end, number + 1);
}

}  // namespace farheap
