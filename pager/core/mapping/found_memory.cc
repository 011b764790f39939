#include "pager/core/mapping/found_memory.h"

namespace farheap {
namespace {

// A larger mapping that is inaccessible is taken for a reservation, which has no pages.
constexpr PageCount kLargestHiddenMapping{kGiB / kPageSize};
constexpr PageCount kFarthestNeighbour = 4096;

bool NeedsMarker(const AddressSpace& space, PageNumber number) {
  const Page* page = space.pages().Find(number);
  return page != nullptr && page->away() && !page->marked();
}

}  // namespace

void FoundMemory::OnFound(AddressSpace& space, std::vector<FoundMapping> mappings,
                          std::span<const PageRange> thread_blocks) {
  if (!space.may_find()) return;
  space.to_track_ = std::move(mappings);
  for (const PageRange block : thread_blocks) {
    const auto has_block = [&](const FoundMapping& mapping) { return mapping.pages.Overlaps(block); };
    if (!space.Found(block.begin) && std::ranges::none_of(space.to_track_, has_block)) continue;
    MappingEvents::Advise(space, block, [](Advice& advice) { advice.stack = true; });
    evictions_.CancelRange(space, block);
    // A fork may have protected it.
    space.pages().ForEach(block, [&](PageNumber number, Page& page) {
      if (page.present() && page.dirty() && page.shared()) space.memory().Unprotect(OnePage(number), true);
    });
  }
}

void FoundMemory::OnRemovalsOver(AddressSpace& space, uint64_t removals) {
  const size_t before = space.to_adopt_.size();
  space.removed_.ForEach(kAllPages, [&](PageRange pages, uint64_t removal) {
    if (removal <= removals) space.to_adopt_.push_back(pages);
  });
  for (const PageRange pages : std::span(space.to_adopt_).subspan(before)) space.removed_.Assign(pages, 0);
}

bool FoundMemory::Run(AddressSpace& space) {
  if (space.remap_ || (space.verifying_ && !VerifyInherited(space))) return false;
  bool worked = Mark(space);
  // A mapping that is registered while an unmap is unsettled would be taken for the one that was there
  // before. One that the preload is making would be taken for one that it has not seen.
  if (space.Unsettled() || space.InMappingCall()) return worked;
  for (; !space.to_track_.empty() && Track(space, space.to_track_.back()); worked = true)
    space.to_track_.pop_back();
  return AdoptSome(space) || worked;
}

bool FoundMemory::Track(AddressSpace& space, FoundMapping mapping) {
  const PageRange pages = mapping.pages;
  const int error = space.memory().FindMapping(pages.begin);
  // A found mapping may have grown.
  if (error == 0 && !space.injected() && space.Found(pages.begin))
    MappingEvents::Advise(space, pages, [](Advice& advice) { advice.found = true; });
  if (error != ENOENT) return error != EAGAIN;
  // The table may have pages that a fork left out. If it has any other, the mapping has changed since it was
  // seen.
  int status = ENOENT;
  space.pages().VisitWhile(pages, [&](PageNumber number, const Page& page) {
    status = page.is(PageState::kEvicting) ? EAGAIN : space.memory().FindMapping(number);
    if (status == ENOENT) job_.pages.Discard(space, space.pages().Get(number));
    return status == ENOENT;
  });
  if (status != ENOENT) return status != EAGAIN;
  if (space.memory().Register(pages) != 0) return true;
  space.has_found_ = true;
  if (!space.injected())
    MappingEvents::Advise(space, pages,
                          [](Advice& advice) { advice = {.stack = advice.stack, .found = true}; });
  if (mapping.accessible || pages.size() <= kLargestHiddenMapping) space.to_adopt_.push_back(pages);
  return true;
}

bool FoundMemory::AdoptSome(AddressSpace& space) {
  if (space.to_adopt_.empty()) return false;
  PageRange& rest = space.to_adopt_.back();
  PageRange part = space.advice().FirstRun(space.removed_.FirstRun(rest));
  part.end = std::min(part.end, part.begin + PageCount(Mailbox::kMaxAdoptPages));
  // A page that a madvise is about to drop must not be evicted first, or it would come back.
  if (space.removed_.At(part.begin) == 0 && space.Found(part.begin)) {
    const int error = space.memory().FindMapping(part);
    if (error == EAGAIN) return false;
    // Only what is registered may be evicted, and the range may have been split or replaced since.
    if (error == ENOENT && part.size() > 1) {
      const PageRange half{part.begin, part.begin + part.size() / 2};
      const bool any =
          space.memory().FindMapping(part.begin) == 0 || space.memory().FindMapping(part.end - 1) == 0;
      rest.begin = any ? half.end : part.end;
      if (any) space.to_adopt_.push_back(half);
      std::erase_if(space.to_adopt_, [](PageRange pages) { return pages.empty(); });
      return true;
    }
    if (error == 0) inherited_.Adopt(space, part);
  }
  rest.begin = part.end;
  if (rest.empty()) space.to_adopt_.pop_back();
  return true;
}

bool FoundMemory::Mark(AddressSpace& space) {
  std::vector<PageNumber> pages = std::exchange(space.unmarked_, {});
  std::ranges::sort(pages);
  std::erase_if(pages, [&](PageNumber number) {
    if (space.Unsettled(number)) space.unmarked_.push_back(number);
    return space.Unsettled(number) || !NeedsMarker(space, number);
  });
  bool marked = false;
  for (size_t i = 0, singly_until = 0; i < pages.size();) {
    PageRange run = OnePage(pages[i]);
    size_t next = i + 1;
    for (; i >= singly_until && next < pages.size() && pages[next] <= run.end; ++next)
      run.end = pages[next] + 1;
    const int error = space.memory().Protect(run);
    if (error == ENOENT && run.size() > 1) {
      singly_until = next;
      continue;
    }
    for (; i < next; ++i) {
      if (error == 0) PageStates::NoteMarker(space.pages().Get(pages[i]));
      if (Transient(error)) space.unmarked_.push_back(pages[i]);
    }
    marked = marked || error == 0;
  }
  return marked;
}

// A fork wipes or leaves out whole mappings, so another page of the same mapping shows what it did.
bool FoundMemory::VerifyInherited(AddressSpace& space) {
  std::optional<PageNumber> left_out;
  for (const PageNumber number : space.unmarked_) {
    if (!NeedsMarker(space, number) || space.unmapped_.At(number) != 0) continue;
    const bool same = left_out && space.memory().FindMapping(
                                      {std::min(*left_out, number), std::max(*left_out, number) + 1}) == 0;
    const Verdict verdict = same ? Verdict::kLeftOut : AskNeighbours(space, number);
    if (verdict == Verdict::kNotYet) return false;
    Page& page = space.pages().Get(number);
    if (verdict == Verdict::kUnknown) job_.pages.Lose(space, page);
    if (verdict == Verdict::kLeftOut) job_.pages.Discard(space, page);
    if (verdict == Verdict::kLeftOut) left_out = number;
  }
  space.verifying_ = false;
  return true;
}

FoundMemory::Verdict FoundMemory::AskNeighbours(AddressSpace& space, PageNumber number) {
  MemoryPort& memory = space.memory();
  if (const int error = memory.FindMapping(number); error != 0)
    return error == EAGAIN ? Verdict::kNotYet : Verdict::kLeftOut;
  for (const bool up : {true, false}) {
    for (PageCount distance = 1; distance <= kFarthestNeighbour; distance += 1) {
      const PageNumber other = up ? number + distance : number - distance;
      const Page* page = space.pages().Find(other);
      if (page == nullptr || !(page->present() || page->marked()) || space.unmapped_.At(other) != 0) continue;
      int error = memory.FindMapping({std::min(number, other), std::max(number, other) + 1});
      if (error == ENOENT) break;
      if (error == 0) error = memory.ZeroIfEmpty(other);
      if (error != 0)
        return error == EEXIST ? Verdict::kInherited : error == ESRCH ? Verdict::kLeftOut : Verdict::kNotYet;
      // A present page may also be missing because of MADV_FREE.
      const bool proof = page->marked();
      job_.pages.Discard(space, space.pages().Get(other));
      if (proof) return Verdict::kLeftOut;
    }
  }
  return Verdict::kUnknown;
}

}  // namespace farheap
