#include "pager/core/mapping/mapping_events.h"

namespace farheap {
namespace {

// From the first page of a range that has a state or advice to the last. Empty if there is none.
PageRange KnownPart(AddressSpace& space, PageRange pages) {
  PageRange known{pages.end, pages.begin};
  const auto include = [&](PageRange part) {
    known = {std::min(known.begin, part.begin), std::max(known.end, part.end)};
  };
  space.pages.ForEach(pages, [&](PageNumber number, Page&) { include({number, number + 1}); });
  space.advice.ForEach(pages, [&](PageRange part, Advice) { include(part); });
  return known;
}

std::vector<PageRange> UnmappedRuns(const AddressSpace& space, PageRange pages) {
  std::vector<PageRange> runs;
  space.unmapped.ForEach(pages, [&](PageRange run, uint64_t) { runs.push_back(run); });
  return runs;
}

}  // namespace

void MappingEvents::OnRemove(AddressSpace& space, PageRange pages) {
  FinishRemapIfTouched(space, pages);
  bool by_program = false;
  space.pages.ForEach(pages, [&](PageNumber, Page& page) {
    if (page.state == PageState::kEvicting && PendingEvictions::ClaimRemoveEvent(space, page)) return;
    by_program = true;
    evictions_.Discard(space, page);
  });
  if (!by_program) return;
  space.pages.Prune(pages);
  space.advice.Update(pages, [](Advice& advice) { advice.stack = false; });
}

// An mremap that shrinks while it moves unmaps the tail that it cuts off, and then the rest of its source.
// The tail raises no event if it was not far.
void MappingEvents::OnUnmap(AddressSpace& space, PageRange pages) {
  if (space.remap) {
    PendingRemap& remap = *space.remap;
    if (pages.begin > remap.from.begin && pages.end == remap.from.end && remap.cut_at == 0) {
      remap.cut_at = pages.begin;
      return RecallUnderLock(space, pages);
    }
    if (pages.begin == remap.from.begin && pages.end < remap.from.end &&
        (pages.end == remap.cut_at || KnownPart(space, {pages.end, remap.from.end}).empty())) {
      Forget(space, {pages.end, remap.from.end});
      remap.from.end = pages.end;
      remap.cut_at = 0;
    }
    FinishRemapIfTouched(space, pages);
  }
  RecallUnderLock(space, pages);
  space.unmapped.Update(KnownPart(space, pages), [&](uint64_t& run) { run = ++last_run_; });
}

void MappingEvents::OnRemap(AddressSpace& space, PageRange from, PageNumber to) {
  FinishRemapIfTouched(space, kEverything);
  if (from.begin == to) return;
  space.remap = {from, to};
  RecallUnderLock(space, from);
  RecallUnderLock(space, space.remap->target());
}

void MappingEvents::OnFork(AddressSpace& parent, AddressSpace& child) {
  FinishRemapIfTouched(parent, kEverything);
  child.signal_pages = parent.signal_pages;
  child.kept_local = parent.kept_local;
  child.unmapped = parent.unmapped;
  parent.advice.ForEach(kEverything, [&](PageRange pages, Advice advice) {
    if (!advice.dont_fork) child.advice.Assign(pages, advice);
  });
  parent.pages.ForEach(kEverything, [&](PageNumber number, Page& page) {
    const Advice advice = parent.advice.At(number);
    if (advice.dont_fork || advice.wipe_on_fork) return;
    Page copy = Duplicate(parent, page);
    if (copy.present()) {
      page.shared = copy.shared = true;
      copy.state = PageState::kResidentUncharged;
      copy.unevictable = false;
      copy.may_be_zeros = true;  // A fork leaves out only what the program has told it to.
      ++child.uncounted;
    }
    child.pages.Get(number) = copy;
  });
}

bool MappingEvents::Settle(AddressSpace& space, bool refused) {
  bool settled = space.remap.has_value();
  if (space.remap && space.userfault.Changing()) return false;
  FinishRemapIfTouched(space, kEverything);
  for (const PageRange run : UnmappedRuns(space, kEverything)) {
    const Outcome outcome = Examine(space, run, refused);
    if (outcome == Outcome::kNotYet) continue;
    if (outcome == Outcome::kGone) Forget(space, run);
    if (outcome == Outcome::kUnknown) LoseFarPages(space, run);
    space.unmapped.Assign(run, 0);
    settled = true;
  }
  return settled;
}

MappingEvents::Outcome MappingEvents::Examine(AddressSpace& space, PageRange pages, bool refused) {
  for (const PageNumber number : {pages.end - 1, pages.begin}) {
    const int error = space.userfault.FindMapping(number);
    if (error != 0) return error == ENOENT ? Outcome::kGone : Outcome::kNotYet;
  }
  // Either the call failed, or the mapping below has since grown over the range, which raises no event.
  if (refused) return Outcome::kIntact;
  return space.InMappingCall() ? Outcome::kNotYet : ExamineUnreported(space, pages);
}

// The calls did not pass through the preload, which would have said what they did.
MappingEvents::Outcome MappingEvents::ExamineUnreported(AddressSpace& space, PageRange pages) {
  const int below = space.userfault.FindMapping(pages.begin - 1);
  if (below != 0) return below == ENOENT ? Outcome::kIntact : Outcome::kNotYet;
  const PageNumber local =
      space.pages.VisitWhile(pages, [](PageNumber, Page& page) { return !page.present(); });
  if (local == pages.end) return Outcome::kUnknown;
  Copy copy{.pages = {local, local + 1}, .bytes = Zeros()};
  space.userfault.Fill(copy);
  if (copy.done > 0) return Outcome::kGone;
  return copy.error == EEXIST ? Outcome::kIntact : Outcome::kNotYet;
}

void MappingEvents::Forget(AddressSpace& space, PageRange pages) {
  space.pages.ForEach(pages, [&](PageNumber, Page& page) { evictions_.Discard(space, page); });
  space.pages.Prune(pages);
  space.advice.Assign(pages, {});
  space.unmapped.Assign(pages, 0);
}

void MappingEvents::LoseFarPages(AddressSpace& space, PageRange pages) {
  space.pages.ForEach(pages, [&](PageNumber, Page& page) {
    if (page.away()) states_.Lose(space, page);
  });
}

void MappingEvents::RecallUnderLock(AddressSpace& space, PageRange pages) {
  if (!space.agent || !space.agent->busy()) return;
  space.pages.ForEach(pages, [&](PageNumber, Page& page) {
    if (page.state == PageState::kEvicting) evictions_.Cancel(space, page, true);
  });
}

void MappingEvents::FinishRemapIfTouched(AddressSpace& space, PageRange pages) {
  if (space.remap && (pages.Overlaps(space.remap->from) || pages.Overlaps(space.remap->target())))
    FinishRemap(space);
}

void MappingEvents::FinishRemap(AddressSpace& space) {
  const PendingRemap remap = *std::exchange(space.remap, std::nullopt);
  // The target was free, so the unmap that named it did work.
  for (const PageRange run : UnmappedRuns(space, kEverything)) {
    if (run.Overlaps(remap.target())) Forget(space, run);
  }
  Forget(space, remap.target());
  // It is too late to find out what lay at the source.
  for (const PageRange run : UnmappedRuns(space, remap.from)) LoseFarPages(space, run);
  space.pages.ForEach(remap.from, [&](PageNumber number, Page& page) {
    MovePage(space, page, number - remap.from.begin + remap.to);
  });
  space.count_from = 0;
  space.pages.Prune(remap.from);
  space.advice.Copy(remap.from, remap.to);
  if (remap.cut_at != 0) OnUnmap(space, {remap.cut_at, remap.from.end});
}

void MappingEvents::MovePage(AddressSpace& space, Page& page, PageNumber target) {
  Page& place = space.pages.Get(target);
  if (place.state != PageState::kUntouched) {
    // The agent is about to drop whatever lies there now. Only an mremap that libc never saw can do this.
    space.needs_lost_page = target;
    return;
  }
  if (page.state == PageState::kEvicting && !evictions_.Cancel(space, page, true)) {
    if (PendingEvictions::IsBeingDropped(space, page)) {
      place = Duplicate(space, page);
      return evictions_.Discard(space, page);
    }
    space.agent->record(page.order()).page = target;
  }
  place = std::exchange(page, Page());
  if (place.state == PageState::kFetching) place.state = PageState::kRemote;
  if (place.state != PageState::kLocal && place.state != PageState::kEvicting) return;
  states_.policy().Rekey(place.frame(), {space.id, target});
  if (place.unevictable && place.state == PageState::kLocal) states_.Requeue(place);
}

Page MappingEvents::Duplicate(AddressSpace& space, Page& page) {
  Page copy;
  if (page.state == PageState::kEvicting && !evictions_.Cancel(space, page, true)) {
    if (!PendingEvictions::IsBeingDropped(space, page)) {
      copy.state = PageState::kLost;
      return copy;
    }
    // Whether or not the drop has happened, the page cannot have changed since it was stored.
    if (space.agent->record(page.order()).discarded || page.dirty()) return copy;
    copy.state = PageState::kRemote;
    copy.slot = page.slot;
  } else {
    copy = page;
    if (copy.away()) copy.state = PageState::kRemote;
  }
  if (!copy.dirty()) store_.Retain(copy.slot);
  return copy;
}

}  // namespace farheap
