#include "pager/core/mapping/proofs.h"

#include "pager/core/state/markers.h"

namespace farheap {
namespace {

// A page that is missing proves nothing, so some more are tried.
constexpr int kMostProbes = 8;
constexpr PageCount kFarthestNeighbour = 4096;
// How long a held caller may take to reach the end of its call.
constexpr Duration kPatience = std::chrono::seconds(1);

// From the first page of a range that is not untouched to the last. Empty if there is none.
PageRange TouchedPart(const AddressSpace& space, PageRange pages) {
  PageRange part;
  space.pages().VisitAll(pages, [&](PageNumber number, const Page&) {
    part = {part.empty() ? number : part.begin, number + 1};
  });
  return part;
}

bool NeedsProof(const AddressSpace& space, PageRange pages) {
  const auto proved = [](PageNumber, const Page& page) { return page.present() || page.marked(); };
  return space.pages().VisitWhile(pages, proved) != pages.end;
}

// Gives EBUSY if another userfaultfd has registered the page's mapping, and changes nothing if the pager has.
// But it would split a larger mapping that is just replacing that one, so it is not used without need.
int RegisterAgain(MemoryPort& memory, PageNumber number) {
  const std::optional<PageRange> mapping = memory.MappingFrom(number);
  if (mapping && mapping->Contains(number) && memory.FindMapping(*mapping) == 0)
    return memory.Register(*mapping);
  return memory.FindMapping(number) == 0 ? memory.Register(OnePage(number)) : EAGAIN;
}

}  // namespace

bool Proofs::SettleUnmaps(AddressSpace& space, PageRange refused) {
  std::vector<PageRange> runs;
  space.changes().doubts.ForEach(kAllPages, [&](PageRange run, const Doubt&) { runs.push_back(run); });
  bool settled = false;
  for (const PageRange run : runs) {
    const Outcome outcome = ExamineUnmap(space, run, run.Clip(refused) == run);
    if (outcome == Outcome::kNotYet && space.memory().Changing()) break;
    if (outcome == Outcome::kNotYet) continue;
    if (outcome == Outcome::kGone) Forget(space, run);
    if (outcome == Outcome::kUnknown) KeepWhatIsProved(space, run);
    space.changes().doubts.Assign(run, {});
    settled = true;
  }
  return settled;
}

Proofs::Outcome Proofs::ExamineUnmap(AddressSpace& space, PageRange pages, bool refused) {
  const Doubt doubt = space.changes().doubts.At(pages.begin);
  if ((doubt.is_mixed || space.fork_duties().may_have_left_out_pages) && !DiscardUnregistered(space, pages))
    return Outcome::kNotYet;
  if (doubt.is_mixed) {
    // FoundMemory then has to show again that the pager serves what is there.
    if (space.memory().MayHaveOwnUserfault()) space.scans().covered.Assign(pages, false);
    return Outcome::kUnknown;
  }
  // A page was in a registered mapping before the call, so its address can show that the call worked.
  const PageRange touched = TouchedPart(space, pages);
  if (!touched.empty()) pages = touched;
  for (const PageNumber number : {pages.end - 1, pages.begin}) {
    const int error = space.memory().FindMapping(number);
    if (error != 0) return error == EAGAIN ? Outcome::kNotYet : Outcome::kGone;
  }
  // Either the call failed, or the mapping below has since grown over the range.
  if (!doubt.has_uncertain && doubt.held.empty()) {
    if (!doubt.has_unheld) return Outcome::kIntact;
    // A process without an agent cannot report, but lets the pager catch up before a mapping grows.
    if ((refused && !doubt.has_unannounced) || (space.waits_before_growth() && !job_.kernel.has_markers)) {
      job_.Count(RareBranch::kUnmapDisprovedByPreload);
      return Outcome::kIntact;
    }
    if (space.InMappingCall()) return Outcome::kNotYet;
  }
  // Or the program has already put a new mapping there, and registered that itself.
  if (space.memory().MayHaveOwnUserfault()) {
    for (const PageNumber number : {pages.end - 1, pages.begin}) {
      const int error = RegisterAgain(space.memory(), number);
      if (job_.kernel.has_markers && space.memory().Changing()) {
        space.changes().NoteRegistrationDuringCall(job_.now);
        return Outcome::kNotYet;
      }
      if (error == EBUSY) return Outcome::kGone;
      if (Transient(error)) return Outcome::kNotYet;
    }
  }
  if (!NeedsProof(space, pages)) return Outcome::kUnknown;
  const Outcome outcome = AskPages(space, pages);
  return outcome != Outcome::kUnknown ? outcome : AskCallers(space, doubt);
}

Proofs::Outcome Proofs::AskPages(AddressSpace& space, PageRange pages) {
  int error = 0;
  if (space.changes().may_have_new_pages()) {
    error = FindMarker(job_, space, FromFirstMarked(space, pages));
  } else {
    int probes = 0;
    space.pages().VisitWhile(pages, [&](PageNumber number, const Page& page) {
      if (!page.marked() && !page.present()) return true;
      error = Probe(space, number);
      return error == 0 && ++probes < kMostProbes;
    });
  }
  if (error == EEXIST) job_.Count(RareBranch::kUnmapDisprovedByPage);
  return error == EEXIST ? Outcome::kIntact : Transient(error) ? Outcome::kNotYet : Outcome::kUnknown;
}

Proofs::Outcome Proofs::AskCallers(AddressSpace& space, const Doubt& doubt) {
  bool all_failed = !doubt.held.empty() && !doubt.has_unheld && !doubt.has_uncertain;
  for (const pid_t thread : doubt.held) {
    const std::optional<bool> worked = space.memory().callers().Worked(thread);
    if (!worked && job_.now - space.changes().batch_since() < kPatience) return Outcome::kNotYet;
    if (worked == true) {
      job_.Count(RareBranch::kUnmapProvedByCaller);
      return Outcome::kGone;
    }
    all_failed = all_failed && worked;
  }
  if (all_failed) job_.Count(RareBranch::kUnmapDisprovedByCaller);
  return all_failed ? Outcome::kIntact : Outcome::kUnknown;
}

bool Proofs::PassOnResults(AddressSpace& parent, AddressSpace& child) {
  bool known = true;
  parent.changes().doubts.ForEach(kAllPages, [&](PageRange pages, const Doubt& doubt) {
    if (doubt.is_mixed || !NeedsProof(child, pages)) return;
    const Outcome outcome = AskCallers(parent, doubt);
    if (outcome == Outcome::kNotYet) known = false;
    if (outcome == Outcome::kGone) Forget(child, pages);
    // A call that fails may still leave a hole, so the child looks for one.
    if (outcome == Outcome::kIntact) child.changes().doubts.Assign(pages, {.run = doubt.run});
  });
  // The child inherits the events of the fork's own batch, and with them these results.
  for (const MappingEvent& event : parent.changes().events()) {
    if (event.kind == MappingEvent::Kind::kUnmap && event.held > 0 && NeedsProof(child, event.pages))
      known = known && AskCallers(parent, {.held = {event.held}}) != Outcome::kNotYet;
  }
  return known;
}

void Proofs::KeepWhatIsProved(AddressSpace& space, PageRange pages) {
  space.pages().ForEach(pages, [&](PageNumber, Page& page) {
    if (page.present()) {
      job_.pages.Discard(space, page);
    } else if (!page.marked() && !page.is(PageState::kLost)) {
      evictions_.Lose(space, page);
    }
  });
  space.scans().wanted.Assign(pages, true);
}

int Proofs::Probe(AddressSpace& space, PageNumber number) {
  const int error = space.memory().ZeroIfEmpty(number);
  if (error != 0) return error;
  job_.pages.Discard(space, space.pages().Get(number));
  space.scans().wanted.Assign(OnePage(number), true);
  return 0;
}

bool Proofs::SettleFork(AddressSpace& space) {
  // A fork wipes whole mappings, so one answer holds for all pages of a mapping.
  std::optional<std::pair<PageNumber, Outcome>> last;
  std::vector<PageNumber>& numbers = space.unmarked().numbers;
  std::ranges::sort(numbers);
  for (const PageNumber number : numbers) {
    const Page* seen = space.pages().Find(number);
    if (seen == nullptr || !IsUnmarked(*seen)) continue;
    if (!last || space.memory().FindMapping({last->first, number + 1}) != 0)
      last = {number, ExamineFork(space, number)};
    if (last->second == Outcome::kNotYet) return false;
    Page& page = space.pages().Get(number);
    if (last->second == Outcome::kUnknown && page.away()) job_.pages.Lose(space, page);
    if (last->second == Outcome::kGone) job_.pages.Discard(space, page);
  }
  space.unmarked().inherited = false;
  return true;
}

Proofs::Outcome Proofs::ExamineFork(AddressSpace& space, PageNumber number) {
  if (const int error = space.memory().FindMapping(number); error != 0)
    return error == EAGAIN ? Outcome::kNotYet : Outcome::kGone;
  if (const Outcome outcome = AskNeighbours(space, number); outcome != Outcome::kUnknown) return outcome;
  const std::optional<ForkAdvice> advice = space.memory().ReadForkAdvice(number);
  if (space.memory().Changing()) return Outcome::kNotYet;
  if (!advice) return job_.now - space.since() < kTimeToFindChild ? Outcome::kNotYet : Outcome::kUnknown;
  job_.Count(RareBranch::kForkProvedByFlags);
  return advice->wipe ? Outcome::kGone : Outcome::kIntact;
}

Proofs::Outcome Proofs::AskNeighbours(AddressSpace& space, PageNumber number) {
  for (const bool up : {true, false}) {
    int probes = 0;
    for (PageCount distance = 1; distance <= kFarthestNeighbour && probes < kMostProbes; distance += 1) {
      const PageNumber other = up ? number + distance : number - distance;
      const Page* page = space.pages().Find(other);
      if (page == nullptr || !(page->present() || page->marked())) continue;
      int error = space.memory().FindMapping({std::min(number, other), std::max(number, other) + 1});
      if (error == ENOENT) break;
      if (error == 0) error = Probe(space, other);
      if (error == EEXIST) job_.Count(RareBranch::kForkProvedByNeighbour);
      if (error != 0) return error == EEXIST ? Outcome::kIntact : Outcome::kNotYet;
      ++probes;
    }
  }
  return Outcome::kUnknown;
}

void Proofs::Forget(AddressSpace& space, PageRange pages) {
  space.pages().ForEach(pages, [&](PageNumber, Page& page) { evictions_.Discard(space, page); });
  space.pages().Prune(pages);
  space.advice().Assign(pages, {});
  space.changes().doubts.Assign(pages, {});
  space.scans().covered.Assign(pages, false);
  space.scans().dropped.Assign(pages, false);
}

bool Proofs::DiscardUnregistered(AddressSpace& space, PageRange pages) {
  // The kernel is asked about ever longer ranges, for as long as they lie in one mapping.
  PageRange registered;
  return pages.end == space.pages().VisitWhile(pages, [&](PageNumber number, const Page& page) {
    if (registered.Contains(number) || page.is(PageState::kEvicting)) return true;
    const PageRange longer{number, number + std::max<PageCount>(registered.size() * 2, 2)};
    if (!registered.empty() && space.memory().FindMapping(longer) == 0) return registered = longer, true;
    const int error = space.memory().FindMapping(number);
    registered = error == 0 ? OnePage(number) : PageRange();
    if (error == ENOENT) {
      job_.Count(RareBranch::kLeftOutPageDiscarded);
      job_.pages.Discard(space, space.pages().Get(number));
      space.advice().Assign(OnePage(number), {});
    }
    return error != EAGAIN;
  });
}

}  // namespace farheap
