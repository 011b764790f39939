#include "pager/core/mapping/page_moves.h"

#include "pager/core/state/markers.h"

namespace farheap {
namespace {

using Place = ChangePlan::Place;

// A page that is missing proves nothing, so some more are tried.
constexpr int kMostLooks = 8;

}  // namespace

PageMoves::PageMoves(JobState& job, PendingEvictions& evictions, AddressSpace& space, const ChangePlan& plan)
    : job_(job), evictions_(evictions), space_(space) {
  plan.fates().ForEach(kAllPages, [&](PageRange pages, const auto& fate) { runs_.push_back({pages, fate}); });
  CountCandidates();
}

void PageMoves::CountCandidates() {
  candidates_ = {};
  for (const Run& run : runs_) {
    for (const Place& place : run.fate.places)
      candidates_.Update(place.Of(run.pages), [](int& count) { ++count; });
  }
}

bool PageMoves::IsAlone(PageRange pages) const {
  return candidates_.At(pages.begin) == 1 && candidates_.FirstRun(pages) == pages;
}

bool PageMoves::AskKernel() {
  for (bool proved = true; std::exchange(proved, false);) {
    for (Run& run : runs_) {
      for (size_t i = 0; run.fate.places.size() > 1 && i < run.fate.places.size(); ++i) {
        const Place place = run.fate.places[i];
        const Answer answer = Look(run, place);
        if (answer == Answer::kNotYet) return false;
        if (answer == Answer::kUnknown) continue;
        job_.Count(RareBranch::kPlaceProved);
        run.fate.places = {place};
        CountCandidates();
        proved = true;
      }
    }
  }
  return true;
}

// A page or a marker proves the place, if nothing else can have put it there.
PageMoves::Answer PageMoves::Look(const Run& run, const Place& place) {
  MemoryPort& memory = space_.memory();
  const auto inherited = [](const Place& each) { return each.inherited; };
  if (run.fate.stay_if_mapped && !place.inherited && IsAlone(place.Of(run.pages)) &&
      std::ranges::count_if(run.fate.places, inherited) + 1 == std::ssize(run.fate.places)) {
    const int error = memory.FindMapping(place.Of(run.pages.begin));
    if (error == 0 || error == EAGAIN) return error == 0 ? Answer::kThere : Answer::kNotYet;
  }
  const bool markers_only = space_.changes().may_have_new_pages();
  int error = markers_only ? 0 : ProbePages(run, place);
  // A marker proves the place even if it stands for no page. That is worth a search where another run's pages
  // depend on the answer.
  const auto shared = [&](const Place& each) { return !IsAlone(each.Of(run.pages)); };
  if (error != EEXIST && !Transient(error) && job_.kernel.has_markers &&
      (markers_only || std::ranges::any_of(run.fate.places, shared))) {
    candidates_.ForEach(place.Of(run.pages), [&](PageRange part, int count) {
      if (count != 1 || error == EEXIST || Transient(error)) return;
      error = FindMarker(job_, space_, place.Of(FromFirstMarked(space_, place.OriginOf(part))));
    });
  }
  return error == EEXIST ? Answer::kThere : Transient(error) ? Answer::kNotYet : Answer::kUnknown;
}

int PageMoves::ProbePages(const Run& run, const Place& place) {
  int error = 0;
  int looks = 0;
  space_.pages().VisitWhile(run.pages, [&](PageNumber number, const Page& page) {
    if (!(page.present() || page.marked()) || !IsAlone(OnePage(place.Of(number))) ||
        space_.changes().filled.At(number))
      return true;
    error = space_.memory().ZeroIfEmpty(place.Of(number));
    if (error == 0) space_.changes().filled.Assign(OnePage(number), true);
    return (error == 0 || error == ENOENT) && ++looks < kMostLooks;
  });
  return error;
}

bool PageMoves::IsPlaced(const Run& run, PageNumber number) const {
  return run.fate.places.size() == 1 && IsAlone(OnePage(run.fate.places[0].Of(number)));
}

// Pages can move to where others are moving from, so all are lifted before any is put down.
void PageMoves::Apply() {
  std::vector<std::tuple<const Run*, PageNumber, Page>> lifted;
  for (const Run& run : runs_) {
    if (run.fate.places == ChangePlan::Fate().places && run.fate.removal == ChangePlan::Removal::kNone &&
        IsAlone(run.pages))
      continue;
    space_.pages().ForEach(run.pages, [&](PageNumber number, Page& page) {
      if (const Page taken = Lift(run, number, page); !taken.is(PageState::kUntouched))
        lifted.emplace_back(&run, number, taken);
    });
  }
  for (auto& [run, number, page] : lifted) Put(*run, number, page);
  for (const Run& run : runs_) space_.pages().Prune(run.pages);
  MoveRecords();
}

Page PageMoves::Lift(const Run& run, PageNumber number, Page& page) {
  using enum ChangePlan::Removal;
  const bool placed = IsPlaced(run, number);
  // The madvise may have been for a new mapping at the same address.
  const ChangePlan::Removal removal =
      space_.changes().may_have_new_pages() ? std::min(run.fate.removal, kPossible) : run.fate.removal;
  // Only a drop can still be under way, and the job is stopped if its page has moved.
  if (!evictions_.Cancel(space_, page, PendingEvictions::Holding::kEventLock) ||
      page.is(PageState::kUntouched))
    return {};
  if (page.present() && page.may_be_zeros() && !placed && job_.kernel.has_markers)
    space_.scans().dropped.Assign(OnePage(number), true);
  // The scan that follows finds a present page again, wherever it is.
  if (run.fate.places.empty() || (page.present() && !placed) || (removal == kCertain && !page.marked())) {
    evictions_.Discard(space_, page);
    return {};
  }
  if (removal == kPossible && page.present()) PageStates::AllowZeros(page);
  if (removal == kPossible && page.away() && !page.marked()) job_.pages.Lose(space_, page);
  const PageNumber target = run.fate.places[0].Of(number);
  if (placed && target == number) return {};
  if (page.is(PageState::kFetching)) job_.pages.CancelFetch(page);
  Page taken;
  job_.pages.Move(space_, page, {space_.id(), target}, taken);
  return taken;
}

void PageMoves::Put(const Run& run, PageNumber number, Page& page) {
  if (IsPlaced(run, number)) {
    const PageNumber target = run.fate.places[0].Of(number);
    Page& place = space_.pages().Get(target);
    // The agent is about to drop whatever lies there, and the job is being stopped for that.
    if (!place.is(PageState::kUntouched)) return job_.pages.Discard(space_, page);
    if (job_.kernel.has_markers && IsUnmarked(page)) space_.unmarked().numbers.push_back(target);
    return job_.pages.Move(space_, page, {space_.id(), target}, place);
  }
  job_.Count(RareBranch::kPagesInSeveralPlaces);
  for (const Place& place : run.fate.places) {
    if (place.bare && page.marked()) continue;
    const PageNumber target = place.Of(number);
    // Another candidate may have brought a marker that stands for no page.
    const bool stray_marker = std::ranges::any_of(runs_, [&](const Run& other) {
      return &other != &run && std::ranges::any_of(other.fate.places, [&](const Place& its) {
        const PageRange origin = its.OriginOf(OnePage(target));
        return !its.bare && other.pages.Overlaps(origin) && space_.scans().MayHaveStrayMarker(origin);
      });
    });
    PutCopy(page, target, page.away() && page.marked() && !stray_marker);
  }
  job_.pages.Discard(space_, page);
}

void PageMoves::PutCopy(const Page& page, PageNumber place, bool certain) {
  Page& copy = space_.pages().Get(place);
  if (copy.is(PageState::kEvicting)) return;
  const bool free = copy.is(PageState::kUntouched);
  const bool marked = page.marked() && (free || copy.marked());
  if (!free) job_.pages.Discard(space_, copy);
  job_.pages.Inherit(page, certain && free, marked, copy);
  if (job_.kernel.has_markers && !marked) space_.unmarked().numbers.push_back(place);
}

// What is kept by address moves with the pages.
void PageMoves::MoveRecords() {
  const AdviceMap advice = [&] {
    AdviceMap named;
    for (const Run& run : runs_) named.Paste(space_.advice(), run.pages, run.pages.begin);
    return named;
  }();
  RangeMap<PageNumber, Doubt>& doubts = space_.changes().doubts;
  const RangeMap<PageNumber, Doubt> earlier_doubts = doubts;
  Scans& scans = space_.scans();
  std::vector<PageRange> to_scan;
  for (const Run& run : runs_) {
    if (run.fate.places != ChangePlan::Fate().places) doubts.Assign(run.pages, {});
  }
  for (const Run& run : runs_) {
    for (const Place& place : run.fate.places) {
      const PageRange pages = place.Of(run.pages);
      const bool placed = run.fate.places.size() == 1 && IsAlone(pages);
      if (placed && place.shift != 0) space_.advice().Paste(advice, run.pages, pages.begin);
      if (!placed) space_.advice().Update(pages, [](Advice& each) { each.reported = false; });
      if (!placed ||
          (place.shift != 0 && (scans.MayHaveStrayMarker(run.pages) || !advice.At(run.pages.begin).reported)))
        to_scan.push_back(pages);
      if (run.fate.places != ChangePlan::Fate().places) {
        earlier_doubts.ForEach(run.pages, [&](PageRange part, const Doubt& doubt) {
          doubts.Update(place.Of(part), [&](Doubt& each) {
            each.Add(
                {.run = doubt.run, .has_uncertain = true, .is_mixed = doubt.is_mixed || !IsAlone(pages)});
          });
        });
      }
      Doubt doubt = run.fate.doubt;
      doubt.is_mixed = !IsAlone(pages);
      if (doubt.run != 0) doubts.Update(pages, [&](Doubt& each) { each.Add(doubt); });
    }
  }
  for (const PageRange pages : to_scan) scans.wanted.Assign(pages, true);
}

}  // namespace farheap
