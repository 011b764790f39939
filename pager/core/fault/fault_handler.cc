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

constexpr PageCount kFewestZerosToShare = 64;
// A crowd waits for room to prefetch, but not for longer than this.
constexpr Duration kLongestWaitForWindow = std::chrono::milliseconds(50);

// Some kernels let a fill replace a guard page.
bool MayFillAhead(const AddressSpace& space, PageRange run) {
  bool guarded = false;
  space.advice().ForEach(run, [&](PageRange, Advice advice) { guarded = guarded || advice.guard; });
  return !guarded && !space.Unsettled();
}

// Has the workers fill the pages, and wakes nobody. Returns the copy of the first part.
Copy FillZerosInParts(JobState& job, AddressSpace& space, PageRange pages) {
  constexpr PageCount kPart(Workers::kPagesInAnItem);
  std::array<Copy, Copy::kMostZeros.value() / kPart.value()> parts;
  size_t count = 0;
  for (PageNumber at = pages.begin; at < pages.end; at = at + kPart)
    parts.at(count++) = {.pages = pages.Clip({at, at + kPart}), .wake = false, .by_worker = true};
  job.workers.ForEach(count, pages.size().value(), [&](size_t i, size_t) { space.memory().Fill(parts[i]); });
  for (const Copy& part : std::span(parts).first(count)) {
    for (PageNumber at = part.pages.begin; at < part.filled().end; ++at) job.pages.FillZeros(space, at);
  }
  return parts[0];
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
  job_.awaited.NoteFault(space.id(), event.thread);
  Dispatch({.key = {space.id(), event.pages.begin},
            .since = job_.now,
            .thread = event.thread,
            .offset = event.offset,
            .write = event.write,
            .write_protected = event.write_protected,
            .by_agent = space.agent() != nullptr && event.thread == space.agent()->port().tid()});
}

bool FaultHandler::OnPageIns(std::span<const PageIns::Ended> ended) {
  ready_.clear();
  const bool crowded = waiting_.crowded();
  for (const PageIns::Ended& one : ended) {
    const size_t before = ready_.size();
    waiting_.TakeForPages(one.space, one.pages, ready_);
    for (Fault& fault : std::span(ready_).subspan(before)) fault.in_crowd = fault.in_crowd || crowded;
    for (; one.woken && ready_.size() > before; ready_.pop_back()) Complete(ready_.back());
  }
  for (const Fault& fault : ready_) Dispatch(fault);
  return !ended.empty();
}

// If each fault of a crowd took the first free page, none could ever prefetch.
bool FaultHandler::RoomIsShort() const {
  const Budget& budget = job_.budget;
  const bool wants_window = waiting_.crowded() && job_.now - had_room_at_ < kLongestWaitForWindow;
  const PageCount kept =
      wants_window ? kTuning.kept_for_faults + PageCount(kTuning.window_step) + read_ahead_.expected() : 0;
  return budget.free_pages() <= kept && evictor_.RoomIsComing();
}

Time FaultHandler::Deadline() const {
  const Time end = had_room_at_ + kLongestWaitForWindow;
  return waiting_.count_for_room() > 0 && end > job_.now ? end : Time::max();
}

bool FaultHandler::MustWaitForRoom(const Fault& fault) const {
  return !fault.by_agent && !fault.has_turn && (waiting_.count_for_room() > 0 || RoomIsShort());
}

bool FaultHandler::OnRoom() {
  bool served = false;
  for (; waiting_.count_for_room() > 0 && !RoomIsShort(); served = true) {
    Fault fault = waiting_.TakeForRoom();
    fault.has_turn = true;
    had_room_at_ = job_.now;
    Dispatch(fault);
  }
  return served;
}

bool FaultHandler::Retry() {
  bool served = false;
  for (const Fault& fault : waiting_.TakeForRetry()) served = Dispatch(fault) || served;
  return served;
}

bool FaultHandler::Dispatch(Fault fault) {
  const Wait wait = Serve(*job_.spaces.Find(fault.key.space), fault);
  if (wait == Wait::kDone) Complete(fault);
  fault.waited = true;
  fault.has_turn = false;
  fault.in_crowd = fault.in_crowd || waiting_.crowded();
  if (wait == Wait::kForPage) waiting_.WaitForPage(fault);
  if (wait == Wait::kForRoom) waiting_.WaitForRoom(fault);
  if (wait == Wait::kForRetry) waiting_.WaitForRetry(fault);
  return wait != Wait::kForRetry;
}

void FaultHandler::Complete(const Fault& fault) {
  if (!fault.waited) return;
  completed_.push_back(fault);
  if (fault.in_crowd && PageCount(job_.awaited.size()) < job_.budget.pages() / 4)
    job_.awaited.Add(fault.key, fault.thread, job_.now);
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
  return waiting_.WaitsSince(space.id(), job_.now - at_least);
}

bool FaultHandler::Starved(const AddressSpace& space) const { return Waits(space, kStarvedAfter); }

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
  waiting_.WakeLater({space.id(), number});
  return Wait::kDone;
}

FaultHandler::Wait FaultHandler::Fetch(AddressSpace& space, Fault& fault, const Page& page) {
  if (page.is(PageState::kRemote)) {
    if (MustWaitForRoom(fault)) return Wait::kForRoom;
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
    waiting_.WakeLater({space.id(), number});
    return Wait::kDone;
  }
  if (MustWaitForRoom(fault)) return Wait::kForRoom;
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
    waiting_.WakeLater({space.id(), number});
    return Wait::kDone;
  }
  if (!plenty) budget.NoteDemand(run.size());
  // Zeros must stay in the mapping that faulted, because the program's own userfaultfd may serve the next
  // one. The kernel sees to that for one call, but not for a run that is filled in parts.
  const bool shared_out = !unverified && run.begin == number && run.size() >= kFewestZerosToShare &&
                          job_.workers.count() > 1 && space.memory().FindMapping(run) == 0;
  const bool wake = !waiting_.crowded() && !shared_out;
  const auto fill = [&](PageRange pages) {
    if (shared_out) return FillZerosInParts(job_, space, pages);
    Copy copy{.pages = pages, .wake = wake};
    space.memory().Fill(copy);
    // A page that is there already is left untouched: it may be one that the kernel is about to drop.
    for (PageNumber at = pages.begin; at < copy.filled().end; ++at) job_.pages.FillZeros(space, at);
    return copy;
  };
  // The pages below may lie in another mapping, or be in the way, and then the fault goes on without them.
  if (run.begin == number || !fill(run).filled().Contains(number)) {
    Copy copy = fill({number, run.end});
    for (PageCount size = run.end - number; copy.done == 0 && copy.error == ENOENT && size > 1;) {
      size = size / 2;
      copy = fill({number, number + size});
    }
    if (copy.done == 0 && Transient(copy.error)) return Wait::kForRetry;
    // A marker may be in the way.
    if (copy.done == 0 && job_.kernel.fill_replaces_guard) space.memory().Unprotect(OnePage(number), false);
    if (copy.done == 0) waiting_.WakeLater({space.id(), number});
  }
  if (!wake) waiting_.WakeLater(fault.key);
  ++job_.statistics.first_touches;
  return Wait::kDone;
}

FaultHandler::Wait FaultHandler::AllowWrite(AddressSpace& space, const Fault& fault, Page& page) {
  const PageNumber number = fault.key.page;
  const bool charges = page.is(PageState::kResidentUncharged) && space.agent() != nullptr;
  const bool copies = page.is(PageState::kResident) && !job_.HasOwnFrame(space, number);
  if ((charges || copies) && MustWaitForRoom(fault)) return Wait::kForRoom;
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
  const int error = space.memory().Unprotect(run, !waiting_.crowded());
  if (Transient(error)) return Wait::kForRetry;
  if (error != 0 || waiting_.crowded()) waiting_.WakeLater(fault.key);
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
    MarkerCheck marker(job_, space);
    marker.Read(NearbyPages(number));
    MarkerCheck::Answer answer = marker.Check(number, true);
    if (answer == MarkerCheck::Answer::kProbeFirst)
      answer = MarkerCheck::OnProbe(job_, space, number, space.memory().ZeroIfEmpty(number));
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
  waiting_.WakeLater({space.id(), number});
  return Wait::kDone;
}

}  // namespace farheap
