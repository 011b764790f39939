#include "pager/core/fault/fault_handler.h"

#include "common/base/format.h"
#include "pager/core/fault/first_touch.h"
#include "pager/core/fault/write_run.h"
#include "pager/core/state/markers.h"

namespace farheap {
namespace {

constexpr Duration kStarvedAfter = std::chrono::microseconds(500);
// The other threads of a process that is being killed may still fault.
constexpr Duration kTimeToDie = std::chrono::milliseconds(200);

// Some kernels let a fill replace a guard page.
bool MayFillAhead(const AddressSpace& space, PageRange run) {
  bool guarded = false;
  space.advice().ForEach(run, [&](PageRange, Advice advice) { guarded = guarded || advice.guard; });
  return !guarded && !space.Unsettled();
}

// Halves the run about its page `number` until it lies in one mapping. Returns what FindMapping does.
int ShrinkToMapping(MemoryPort& memory, PageRange& run, PageNumber number) {
  int error = memory.FindMapping(run);
  for (; error == ENOENT && run.size() > 1; error = memory.FindMapping(run))
    run = {number - (number - run.begin) / 2, number + 1 + (run.end - number - 1) / 2};
  return error;
}

}  // namespace

void FaultHandler::Add(AddressSpace& space, const MemoryEvent& event) {
  ++job_.statistics.faults;
  Dispatch({.key = {space.id(), event.pages.begin},
            .since = job_.now,
            .thread = event.thread,
            .offset = event.offset,
            .write = event.write,
            .write_protected = event.write_protected,
            .by_agent = space.agent() != nullptr && event.thread == space.agent()->port().tid()});
}

bool FaultHandler::OnPageIns(std::span<const PageIns::Ended> ended) {
  if (ended.empty()) return false;
  ready_.clear();
  std::erase_if(for_page_, [&](const Fault& fault) {
    const auto own = std::ranges::find_if(ended, [&](const PageIns::Ended& one) {
      return one.space == fault.key.space && one.pages.Contains(fault.key.page);
    });
    if (own == ended.end()) return false;
    own->woken ? Complete(fault) : ready_.push_back(fault);
    return true;
  });
  for (const Fault& fault : ready_) Dispatch(fault);
  return true;
}

bool FaultHandler::OnRoom() {
  bool served = false;
  for (; !for_room_.empty() && !MustWaitForRoom(); served = true) {
    const Fault fault = for_room_.front();
    for_room_.pop_front();
    Dispatch(fault);
  }
  return served;
}

bool FaultHandler::Retry() {
  bool served = false;
  ready_.clear();
  ready_.swap(for_retry_);
  for (const Fault& fault : ready_) served = Dispatch(fault) || served;
  return served;
}

bool FaultHandler::Dispatch(Fault fault) {
  const Wait wait = Serve(*job_.spaces.Find(fault.key.space), fault);
  if (wait == Wait::kDone) Complete(fault);
  fault.waited = true;
  if (wait == Wait::kForPage) for_page_.push_back(fault);
  if (wait == Wait::kForRoom) for_room_.push_back(fault);
  if (wait == Wait::kForRetry) for_retry_.push_back(fault);
  return wait != Wait::kForRetry;
}

void FaultHandler::Complete(const Fault& fault) {
  if (!fault.waited) return;
  completed_.push_back(fault);
  const Agent* agent = job_.spaces.Find(fault.key.space)->agent();
  if (agent != nullptr && agent->channel().faults_starved) agent->channel().faults_starved = false;
}

void FaultHandler::CountStalls() {
  for (const Fault& fault : completed_) {
    const auto waited = static_cast<uint64_t>((job_.now - fault.since) / std::chrono::nanoseconds(1));
    job_.statistics.stall_ns += waited;
    if (fault.missed) job_.statistics.miss_latency.Record(waited);
    if (fault.pass == Pass::kNone) continue;
    PassCosts& costs = fault.pass == Pass::kScan ? job_.statistics.scans : job_.statistics.snapshots;
    costs = {costs.misses + 1, costs.stall_ns + waited};
  }
  completed_.clear();
}

bool FaultHandler::Waits(const AddressSpace& space, Duration at_least) const {
  const auto waits = [&](const Fault& fault) {
    return fault.key.space == space.id() && job_.now - fault.since >= at_least;
  };
  return std::ranges::any_of(for_page_, waits) || std::ranges::any_of(for_room_, waits) ||
         std::ranges::any_of(for_retry_, waits);
}

bool FaultHandler::Starved(const AddressSpace& space) const { return Waits(space, kStarvedAfter); }

void FaultHandler::Forget(SpaceId space) {
  const auto own = [&](const Fault& fault) { return fault.key.space == space; };
  std::erase_if(for_page_, own);
  std::erase_if(for_room_, own);
  std::erase_if(for_retry_, own);
}

FaultHandler::Wait FaultHandler::Serve(AddressSpace& space, Fault& fault) {
  const PageNumber number = fault.key.page;
  if (job_.failure || space.Unsettled(number)) return Wait::kForRetry;
  Page& page = space.pages().Get(number);
  if (!evictor_.pending().Cancel(space, page)) return Wait::kForRetry;
  // A write-protect fault shows that some page is there.
  if (page.is(PageState::kLost) && fault.write_protected && !fault.waited) job_.pages.Discard(space, page);
  if (page.is(PageState::kLost)) return Lost(space, number, page);
  if (page.is(PageState::kFetching) || (page.is(PageState::kRemote) && !fault.missed))
    return Fetch(space, fault, page);
  if (fault.write_protected && !fault.missed) return AllowWrite(space, fault, page);
  if (page.is(PageState::kUntouched) && !fault.missed) return FirstTouch(space, fault);
  if (!fault.missed && CheckPresent(space, number, page) != Wait::kDone) return Wait::kForRetry;
  // The page is there, or the page-in that the fault waited for came to nothing. If need be, it faults again.
  space.memory().Wake(OnePage(number));
  return Wait::kDone;
}

FaultHandler::Wait FaultHandler::Fetch(AddressSpace& space, Fault& fault, const Page& page) {
  if (page.is(PageState::kRemote)) {
    if (!fault.by_agent && MustWaitForRoom()) return Wait::kForRoom;
    const std::optional<Pass> pass =
        read_ahead_.OnMiss(space, {fault.key, fault.thread, fault.offset}, fault.write);
    if (!pass) return Wait::kForRetry;
    fault.pass = *pass;
    ++job_.statistics.demand_misses;
  } else if (!fault.missed) {
    fault.pass = read_ahead_.OnLateMiss(space, {fault.key, fault.thread, fault.offset, true}, fault.write);
    ++job_.statistics.late_prefetches;
  }
  fault.missed = true;
  return Wait::kForPage;
}

FaultHandler::Wait FaultHandler::FirstTouch(AddressSpace& space, const Fault& fault) {
  const PageNumber number = fault.key.page;
  // The fault may be older than the guard. If there is no guard after all, it comes again.
  if (fault.waited && space.advice().At(number).guard) {
    space.memory().Wake(OnePage(number));
    return Wait::kDone;
  }
  if (!fault.by_agent && MustWaitForRoom()) return Wait::kForRoom;
  Budget& budget = job_.budget;
  const bool plenty = budget.free_pages() > budget.pages() / 4 + Copy::kMostZeros;
  const PageCount most =
      plenty ? Copy::kMostZeros : std::clamp<PageCount>(budget.spare_pages(), 1, kTuning.zero_run_when_tight);
  PageRange run = FirstTouchRun(space.pages(), number, most, plenty);
  if (!MayFillAhead(space, run)) run = OnePage(number);
  // A file's mapping may have been registered along with found ones, and zeros would hide its contents.
  const bool unverified = space.habits().has_found;
  if (const int error = unverified ? ShrinkToMapping(space.memory(), run, number) : 0; error != 0) {
    if (Transient(error)) return Wait::kForRetry;
    space.memory().Wake(OnePage(number));
    return Wait::kDone;
  }
  if (!plenty) budget.NoteDemand(run.size());
  const auto fill = [&](PageRange pages, bool one_mapping) {
    Copy copy{.pages = pages, .one_mapping = one_mapping};
    space.memory().Fill(copy);
    // A page that is there already is left untouched: it may be one that the kernel is about to drop.
    for (PageNumber at = pages.begin; at < copy.filled().end; ++at) job_.pages.FillZeros(space, at);
    return copy;
  };
  // The pages below may lie in another mapping, or be in the way, and then the fault goes on without them.
  if (run.begin == number || !fill(run, true).filled().Contains(number)) {
    const Copy copy = fill({number, run.end}, unverified);
    if (copy.done == 0 && Transient(copy.error)) return Wait::kForRetry;
    // A marker may be in the way.
    if (copy.done == 0 && job_.kernel.fill_replaces_guard) space.memory().Unprotect(OnePage(number), false);
    if (copy.done == 0) space.memory().Wake(OnePage(number));
  }
  ++job_.statistics.first_touches;
  return Wait::kDone;
}

FaultHandler::Wait FaultHandler::AllowWrite(AddressSpace& space, const Fault& fault, Page& page) {
  const PageNumber number = fault.key.page;
  const bool charges = page.is(PageState::kResidentUncharged) && space.agent() != nullptr;
  const bool copies = page.is(PageState::kResident) && !job_.HasOwnFrame(space, number);
  if ((charges || copies) && !fault.by_agent && MustWaitForRoom()) return Wait::kForRoom;
  if (charges) job_.pages.Charge(space, number, page, Admission::kMiss);
  PageRange run = OnePage(number);
  if (page.is(PageState::kResident)) {
    if (copies || !page.dirty()) {
      run = WriteRun(job_, space, number);
    } else if (page.shared()) {
      run = FormerlySharedRun(job_, space, number);
    }
    if (copies) job_.budget.NoteDemand(run.size());
    job_.pages.Separate(fault.key, page, Admission::kMiss);
    if (!page.dirty()) job_.pages.NoteFirstWrite(space, page);
  }
  if (page.present()) job_.pages.MarkDirty(page);
  space.pages().ForEach(run, [&](PageNumber at, Page& each) {
    if (each.is(PageState::kResident)) job_.pages.Separate({space.id(), at}, each, Admission::kPrefetch);
    if (each.present()) job_.pages.MarkWritable(each);
  });
  if (copies) read_ahead_.passes().OnCopied(space, run);
  PageStates::MarkPrivate(page);
  const int error = space.memory().Unprotect(run, true);
  if (Transient(error)) return Wait::kForRetry;
  if (error != 0) space.memory().Wake(run);
  return Wait::kDone;
}

// The fault is probably older than the page. The only way to find out is to put something in the page's
// place.
FaultHandler::Wait FaultHandler::CheckPresent(AddressSpace& space, PageNumber number, Page& page) {
  int error = page.may_be_zeros() ? EINVAL : space.memory().Poison(number);
  if (error == EINVAL) {
    Copy copy{.pages = OnePage(number), .wake = false};
    space.memory().Fill(copy);
    error = copy.error;
    if (error == EEXIST && job_.kernel.fill_replaces_guard) {
      // A fork may have left a marker in the place of a page that had vanished.
      if (page.is(PageState::kResident)) job_.pages.Separate({space.id(), number}, page, Admission::kMiss);
      job_.pages.MarkWritable(page);
      space.memory().Unprotect(OnePage(number), false);
    }
  }
  if (error != 0) return Transient(error) ? Wait::kForRetry : Wait::kDone;
  if (!page.may_be_zeros()) {
    job_.NeedLostPage(space, number);
    return Wait::kForRetry;
  }
  job_.pages.MarkDirty(page);
  return Wait::kDone;
}

// An orphaned space lives on only in a vfork child, so there a lost page need not stop the job.
FaultHandler::Wait FaultHandler::Lost(AddressSpace& space, PageNumber number, Page& page) {
  if (page.marked()) {
    const MarkerCheck::Answer answer = MarkerCheck(job_, space).Check(OnePage(number), true);
    if (answer != MarkerCheck::Answer::kInstall) return Wait::kForRetry;
  }
  if (!space.orphaned()) job_.NeedLostPage(space, number);
  if (!space.orphaned() || job_.now - space.since() < kTimeToDie) return Wait::kForRetry;
  // A marker would be taken for the page.
  if (Transient(space.memory().Unprotect(OnePage(number), false))) return Wait::kForRetry;
  const int error = space.memory().Poison(number);
  if (Transient(error)) return Wait::kForRetry;
  if (error == 0) {
    job_.port.Warn(
        Format("process {} was killed in mid-eviction, so a child that shared its memory gets SIGBUS; the "
               "job is unharmed",
               space.pid()));
  }
  space.memory().Wake(OnePage(number));
  return Wait::kDone;
}

}  // namespace farheap
