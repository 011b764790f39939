#include "pager/core/mapping/mapping_events.h"

namespace farheap {
namespace {

constexpr auto kUnderLock = PendingEvictions::Holding::kEventLock;

PageRange Hull(PageRange a, PageRange b) {
  return a.empty() ? b : PageRange{std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

// From the first page of a range that is not untouched to the last. Empty if there is none.
PageRange TouchedPart(AddressSpace& space, PageRange pages) {
  PageRange part;
  space.pages().VisitAll(pages, [&](PageNumber number, const Page&) { part = Hull(part, OnePage(number)); });
  return part;
}

// The same, with the pages that have advice.
PageRange KnownPart(AddressSpace& space, PageRange pages) {
  PageRange known = TouchedPart(space, pages);
  space.advice().ForEach(pages, [&](PageRange part, Advice) { known = Hull(known, part); });
  return known;
}

}  // namespace

void MappingEvents::OnRemove(AddressSpace& space, PageRange pages) {
  if (Postpone(space, {Event::Kind::kRemove, pages})) return;
  FinishRemapIfTouched(space, pages);
  PageCount by_agent;
  space.pages().ForEach(pages, [&](PageNumber, Page& page) {
    if (page.is(PageState::kEvicting) && DropEviction::ClaimRemoveEvent(*space.agent(), page.order())) {
      by_agent += 1;
    } else {
      evictions_.Discard(space, page);
    }
  });
  if (by_agent == pages.size()) return;
  if (space.has_found_ && (space.Found(pages.begin) || space.Found(pages.end - 1)))
    space.removed_.Assign(pages, ++space.removals_);
  const AgentChannel* channel = space.InMappingCall() ? &space.agent()->channel() : nullptr;
  if (channel == nullptr || pages.Clip(PagesOf({channel->discard_begin, channel->discard_end})) != pages)
    space.discards_unannounced_ = true;
  space.pages().Prune(pages);
  Advise(space, pages, [](Advice& advice) { advice.stack = false; });
}

// An mremap that shrinks while it moves unmaps the tail that it cuts off, and then the rest of its source.
// The tail raises no event if it was not far.
void MappingEvents::OnUnmap(AddressSpace& space, PageRange pages) {
  if (!space.Unsettled()) space.unsettled_since_ = job_.now;
  evictions_.CancelRange(space, pages, kUnderLock);
  if (space.remap_) {
    AddressSpace::PendingRemap& remap = *space.remap_;
    if (pages.begin > remap.from.begin && pages.end == remap.from.end && !remap.cut_at) {
      remap.cut_at = pages.begin;
      return;
    }
    if (pages.begin == remap.from.begin && pages.end < remap.from.end &&
        (pages.end == remap.cut_at || KnownPart(space, {pages.end, remap.from.end}).empty())) {
      Forget(space, {pages.end, remap.from.end});
      remap.from.end = pages.end;
      remap.cut_at.reset();
    }
    if (pages != remap.from && Postpone(space, {Event::Kind::kUnmap, pages})) return;
    if (!remap.later.empty()) {
      remap.later.insert(remap.later.begin(), {Event::Kind::kUnmap, pages});
      return FinishRemapIfTouched(space, pages);
    }
    FinishRemapIfTouched(space, pages);
  }
  space.unmapped_.Update(KnownPart(space, pages), [&](uint64_t& run) { run = ++last_run_; });
}

void MappingEvents::OnRemap(AddressSpace& space, PageRange from, PageNumber to) {
  if (Postpone(space, {Event::Kind::kRemap, from, to})) return;
  FinishRemapIfTouched(space, kAllPages);
  if (from.begin == to) return;
  if (!space.Unsettled()) space.unsettled_since_ = job_.now;
  space.remap_ = {from, to};
  evictions_.CancelRange(space, from, kUnderLock);
  evictions_.CancelRange(space, space.remap_->target(), kUnderLock);
}

bool MappingEvents::Settle(AddressSpace& space, bool refused) {
  bool settled = space.remap_.has_value();
  // A program that unmaps without pause can leave thousands of runs, and the kernel would answer for none.
  if ((space.remap_ || space.unmapped_.runs() > 1) && space.memory().Changing()) return false;
  while (space.remap_) FinishRemapIfTouched(space, kAllPages);
  for (const PageRange run : UnmappedRuns(space, kAllPages)) {
    if (space.may_have_left_out_pages_ && !DiscardUnmappedPages(space, run)) continue;
    const Outcome outcome = Examine(space, run, refused);
    if (outcome == Outcome::kNotYet && space.memory().Changing()) break;
    if (outcome == Outcome::kNotYet) continue;
    if (outcome == Outcome::kGone) Forget(space, run);
    if (outcome == Outcome::kUnknown) LoseRemotePages(space, run);
    space.unmapped_.Assign(run, 0);
    settled = true;
  }
  return settled;
}

bool MappingEvents::DiscardUnmappedPages(AddressSpace& space, PageRange pages) {
  return pages.end == space.pages().VisitWhile(pages, [&](PageNumber number, const Page&) {
    const int error = space.memory().FindMapping(number);
    if (error == ENOENT) evictions_.Discard(space, space.pages().Get(number));
    return error == 0 || error == ENOENT;
  });
}

std::vector<PageRange> MappingEvents::UnmappedRuns(const AddressSpace& space, PageRange pages) {
  std::vector<PageRange> runs;
  space.unmapped_.ForEach(pages, [&](PageRange run, uint64_t) { runs.push_back(run); });
  return runs;
}

MappingEvents::Outcome MappingEvents::Examine(AddressSpace& space, PageRange pages, bool refused) {
  // A page was in a registered mapping before the call, so its address can show that the call worked. Advice
  // proves no such thing.
  if (const PageRange touched = TouchedPart(space, pages); !touched.empty()) pages = touched;
  for (const PageNumber number : {pages.end - 1, pages.begin}) {
    const int error = space.memory().FindMapping(number);
    if (error != 0) return error == ENOENT ? Outcome::kGone : Outcome::kNotYet;
  }
  if (space.Found(pages.begin)) return ExamineFound(space, pages);
  // Either the call failed, or the mapping below has since grown over the range, which raises no event.
  if (refused || space.waits_before_growth_) return Outcome::kIntact;
  return space.InMappingCall() ? Outcome::kNotYet : ExamineUnreported(space, pages);
}

// The calls did not pass through the preload, which would have said what they did.
MappingEvents::Outcome MappingEvents::ExamineUnreported(AddressSpace& space, PageRange pages) {
  const int below = space.memory().FindMapping(pages.begin - 1);
  if (below != 0) return below == ENOENT ? Outcome::kIntact : Outcome::kNotYet;
  const PageNumber local = space.pages().VisitWhile(pages, [&](PageNumber number, const Page& page) {
    return !page.present() || space.pages().Get(number).may_be_zeros();
  });
  if (local == pages.end) return Outcome::kUnknown;
  Copy copy{.pages = OnePage(local)};
  space.memory().Fill(copy);
  if (copy.done > 0) return Outcome::kGone;
  return copy.error == EEXIST ? Outcome::kIntact : Outcome::kNotYet;
}

// The range is all gone or all there. Any page or marker that is still in it shows that it is there. Only a
// missing marker shows that it is gone, because MADV_FREE lets the kernel drop any number of pages.
MappingEvents::Outcome MappingEvents::ExamineFound(AddressSpace& space, PageRange pages) {
  Outcome outcome = Outcome::kUnknown;
  space.pages().VisitWhile(pages, [&](PageNumber number, const Page& page) {
    if (!page.present() && !page.marked()) return true;
    if (const int error = space.memory().ZeroIfEmpty(number); error != 0) {
      outcome = error == EEXIST ? Outcome::kIntact : error == ENOENT ? Outcome::kGone : Outcome::kNotYet;
      return false;
    }
    if (page.marked()) outcome = Outcome::kGone;
    job_.pages.Discard(space, space.pages().Get(number));
    return outcome == Outcome::kUnknown;
  });
  return outcome;
}

void MappingEvents::Forget(AddressSpace& space, PageRange pages) {
  space.pages().ForEach(pages, [&](PageNumber, Page& page) { evictions_.Discard(space, page); });
  space.pages().Prune(pages);
  space.advice_.Assign(pages, {});
  space.unmapped_.Assign(pages, 0);
}

void MappingEvents::LoseRemotePages(AddressSpace& space, PageRange pages) {
  space.pages().ForEach(pages, [&](PageNumber, Page& page) {
    if (page.away() && !page.marked()) job_.pages.Lose(space, page);
  });
}

// Without the preload's lock, other threads' events can come between a remap event and the unmap events that
// give its true length.
bool MappingEvents::Postpone(AddressSpace& space, const Event& event) {
  if (!space.remap_ || !space.Found(space.remap_->from.begin)) return false;
  evictions_.CancelRange(space, event.pages, kUnderLock);
  if (event.kind == Event::Kind::kRemap)
    evictions_.CancelRange(space, {event.to, event.to + event.pages.size()}, kUnderLock);
  space.remap_->later.push_back(event);
  return true;
}

void MappingEvents::FinishRemapEarly(AddressSpace& space) {
  while (space.remap_) {
    // The true target was free, so a page that no unmap has named shows that the length may be too great.
    space.pages().VisitAll(space.remap_->target(), [&](PageNumber number, const Page&) {
      if (space.Found(space.remap_->from.begin) && space.unmapped_.At(number) == 0)
        job_.NeedLostPage(space, number);
    });
    FinishRemapIfTouched(space, kAllPages);
  }
}

void MappingEvents::FinishRemapIfTouched(AddressSpace& space, PageRange pages) {
  if (!space.remap_ || !space.remap_->Touches(pages)) return;
  const AddressSpace::PendingRemap remap = *std::exchange(space.remap_, std::nullopt);
  // The target was free, so the unmap that named it did work.
  for (const PageRange run : UnmappedRuns(space, kAllPages)) {
    if (run.Overlaps(remap.target())) Forget(space, run);
  }
  Forget(space, remap.target());
  // It is too late to find out what lay at the source. The markers of found memory still show it at the
  // target.
  for (const PageRange run : UnmappedRuns(space, remap.from)) {
    if (!space.Found(run.begin)) {
      LoseRemotePages(space, run);
    } else {
      const PageNumber target = remap.to + (run.begin - remap.from.begin);
      space.unmapped_.Assign({target, target + run.size()}, ++last_run_);
    }
  }
  space.removed_.Paste(space.removed_.Slice(remap.from), remap.from, remap.to);
  if (space.Found(remap.from.begin)) space.to_adopt_.push_back(remap.target());
  space.pages().ForEach(remap.from, [&](PageNumber number, Page& page) {
    const PageNumber target = remap.to + (number - remap.from.begin);
    if (!page.present() && !page.marked() && space.Found(number)) space.NoteUnmarked(target);
    MovePage(space, page, target);
  });
  space.pages().Prune(remap.from);
  space.advice_.Paste(space.advice_.Slice(remap.from), remap.from, remap.to);
  if (remap.cut_at) OnUnmap(space, {*remap.cut_at, remap.from.end});
  for (const Event& event : remap.later) {
    if (event.kind == Event::Kind::kRemove) OnRemove(space, event.pages);
    if (event.kind == Event::Kind::kUnmap) OnUnmap(space, event.pages);
    if (event.kind == Event::Kind::kRemap) OnRemap(space, event.pages, event.to);
  }
}

void MappingEvents::MovePage(AddressSpace& space, Page& page, PageNumber target) {
  Page& place = space.pages().Get(target);
  evictions_.Cancel(space, place, kUnderLock);
  // The agent is about to drop whatever lies there now. Only an mremap that libc never saw can do this.
  if (!place.is(PageState::kUntouched)) return job_.NeedLostPage(space, target);
  const bool cancelled = evictions_.Cancel(space, page, kUnderLock);
  if (PendingEvictions::IsBeingDropped(space, page)) {
    Duplicate(space, page, place);
    return evictions_.Discard(space, page);
  }
  if (!cancelled) space.agent()->record(page.order()).page = target;
  if (page.is(PageState::kFetching)) job_.pages.CancelFetch(page);
  if (!page.is(PageState::kUntouched)) job_.pages.Move(space, page, {space.id(), target}, place);
}

void MappingEvents::Duplicate(AddressSpace& space, const Page& original, Page& page) {
  // Whether or not a drop has happened, the page cannot have changed since it was stored.
  const bool dropping = PendingEvictions::IsBeingDropped(space, original);
  const bool zeros = dropping && (space.agent()->record(original.order()).discarded || original.dirty());
  if (!zeros) job_.pages.Inherit(original, dropping || original.away(), page);
}

}  // namespace farheap
