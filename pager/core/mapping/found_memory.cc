#include "pager/core/mapping/found_memory.h"

namespace farheap {
namespace {

// A larger mapping that is inaccessible is taken for a reservation, which has no pages.
constexpr PageCount kLargestHiddenMapping{kGiB / kPageSize};
// An area that is refused this often has a mapping that /proc does not show to be special, such as one that
// the program has registered itself.
constexpr int kMostRefusals = 8;

std::vector<PageRange> UncoveredParts(AddressSpace& space, PageRange pages) {
  std::vector<PageRange> parts;
  for (PageRange rest = pages, part; !rest.empty(); rest.begin = part.end) {
    part = space.advice().FirstRun(space.scans().covered.FirstRun(rest));
    if (!space.scans().covered.At(part.begin) && !space.Reported(part.begin)) parts.push_back(part);
  }
  return parts;
}

// For a mapping that the pager has just registered.
void Cover(AddressSpace& space, const FoundMapping& mapping) {
  // It may have been gone by then.
  if (space.memory().FindMapping(mapping.pages.begin) == ENOENT) return;
  for (const PageRange part : UncoveredParts(space, mapping.pages)) {
    space.scans().covered.Assign(part, true);
    if (mapping.accessible || mapping.pages.size() <= kLargestHiddenMapping)
      space.scans().wanted.Assign(part, true);
  }
}

}  // namespace

void FoundMemory::OnFound(AddressSpace& space, std::vector<FoundArea> areas,
                          std::span<const PageRange> thread_blocks) {
  if (!space.habits().may_find) return;
  for (const PageRange block : thread_blocks) {
    const auto has_block = [&](const FoundArea& area) { return area.pages.Overlaps(block); };
    if (space.Reported(block.begin) ||
        (std::ranges::none_of(areas, has_block) && space.memory().FindMapping(block.begin) == ENOENT))
      continue;
    space.advice().Update(block, [](Advice& advice) { advice.stack = true; });
    evictions_.CancelRange(space, block);
    // A fork may have protected it.
    space.pages().ForEach(block, [&](PageNumber number, Page& page) {
      if (page.present() && page.dirty() && page.shared() && !space.Unsettled(number))
        space.memory().Unprotect(OnePage(number), true);
    });
  }
  areas_.erase(space.id());
  if (!areas.empty()) areas_[space.id()] = std::move(areas);
}

bool FoundMemory::Run(AddressSpace& space) {
  const auto found = areas_.find(space.id());
  // A mapping that is registered while an unmap is unsettled would be taken for the one that was there
  // before. One that the preload is making would be taken for one that it has not seen.
  if (found == areas_.end() || space.Unsettled() || space.InMappingCall()) return false;
  std::vector<FoundArea>& areas = found->second;
  const size_t before = areas.size();
  while (!areas.empty() && Track(space, areas.back())) areas.pop_back();
  if (!areas.empty()) return areas.size() != before;
  areas_.erase(found);
  return true;
}

void FoundMemory::Forget(SpaceId space) {
  areas_.erase(space);
  std::erase_if(refusals_, [&](const auto& area) { return area.first.space == space; });
}

bool FoundMemory::Track(AddressSpace& space, const FoundArea& area) {
  std::vector<PageRange> unregistered;
  std::vector<FoundMapping> uncovered;
  for (const FoundMapping& mapping : area.mappings) {
    const int error = space.memory().FindMapping(mapping.pages.begin);
    if (error == EAGAIN) return false;
    if (error == ENOENT) unregistered.push_back(mapping.pages);
    if (error == ENOENT || !UncoveredParts(space, mapping.pages).empty()) uncovered.push_back(mapping);
  }
  if (uncovered.empty()) return true;
  // Only the lack of a mapping shows that an unmarked or a clean page has gone.
  if (!space.unmarked().numbers.empty()) return false;
  if (space.fork_duties().may_have_left_out_pages && !proofs_.DiscardUnregistered(space, kAllPages))
    return false;
  space.fork_duties().may_have_left_out_pages = false;
  if (!DiscardReplaced(space, area, unregistered)) return false;
  for (const PageRange pages : unregistered) space.scans().covered.Assign(pages, false);
  Register(space, area.pages, uncovered);
  return true;
}

// shmat can replace a mapping without an event. Its pages would be taken for those of the next one there.
bool FoundMemory::DiscardReplaced(AddressSpace& space, const FoundArea& area, std::vector<PageRange> ranges) {
  PageNumber next = area.pages.begin;
  for (const FoundMapping& mapping : area.mappings) {
    if (next < mapping.pages.begin) ranges.push_back({next, mapping.pages.begin});
    next = mapping.pages.end;
  }
  if (next < area.pages.end) ranges.push_back({next, area.pages.end});
  return std::ranges::all_of(ranges, [&](PageRange pages) {
    // A fork may have left out a mapping that the preload had reported. A new mapping at those addresses was
    // never reported.
    for (PageRange rest = pages, part; !rest.empty(); rest.begin = part.end) {
      part = space.advice().FirstRun(rest);
      const int error = space.Reported(part.begin) ? space.memory().FindMapping(part.begin) : 0;
      if (error == EAGAIN) return false;
      if (error == ENOENT) space.advice().Update(part, [](Advice& advice) { advice.reported = false; });
    }
    return evictions_.CancelRange(space, pages) && proofs_.DiscardUnregistered(space, pages);
  });
}

void FoundMemory::Register(AddressSpace& space, PageRange area, std::span<const FoundMapping> mappings) {
  space.habits().has_found = true;
  const PageKey key{space.id(), area.begin};
  const int error = RegisterWhole(space.memory(), area);
  if (error == EAGAIN) job_.Count(RareBranch::kStaleAreaSkipped);
  if (error == 0) refusals_.erase(key);
  const bool singly = error != 0 && error != EAGAIN && ++refusals_[key] >= kMostRefusals;
  for (const FoundMapping& mapping : mappings) {
    if ((singly ? RegisterWhole(space.memory(), mapping.pages) : error) == 0) Cover(space, mapping);
  }
  if (space.memory().Changing()) space.changes().NoteRegistrationDuringCall(job_.now);
  // The next look shows what else was registered, or tries again.
  if (!singly) job_.port.OnFoundMemoryChanged(space, false);
}

int FoundMemory::RegisterWhole(MemoryPort& memory, PageRange pages) {
  for (const PageNumber end : {pages.begin, pages.end}) {
    const std::optional<PageRange> mapping = memory.MappingFrom(end);
    if (!mapping || (mapping->Contains(end) && mapping->begin < end)) return EAGAIN;
  }
  return memory.Register(pages);
}

}  // namespace farheap
