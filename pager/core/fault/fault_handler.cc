#include "pager/core/fault/fault_handler.h"

#include "common/base/log.h"
#include "pager/core/fault/first_touch.h"

namespace farheap {
namespace {

constexpr Duration kStarvedAfter = std::chrono::microseconds(500);
constexpr size_t kMaxWriteRun = 64;
constexpr size_t kTightZeroRun = 64;
// The other threads of a process that is being killed may still fault.
constexpr Duration kTimeToDie = std::chrono::milliseconds(200);

bool Transient(int error) { return error == EAGAIN || error == ENOMEM; }

// A write that continues a run of dirty pages will probably go on for as long again.
PageRange WriteRun(PageTable& pages, PageNumber number) {
  const auto is = [&](PageNumber at, bool dirty) {
    const Page* page = pages.Find(at);
    return page != nullptr && page->state == PageState::kLocal && page->dirty() == dirty;
  };
  size_t behind = 0;
  while (behind < kMaxWriteRun && is(number - behind - 1, true)) ++behind;
  PageRange run{number, number + 1};
  while (run.size() < behind && is(run.end, false)) ++run.end;
  return run;
}

// Some kernels let a fill replace a guard page.
bool MayFillAhead(const AddressSpace& space, PageRange run) {
  bool guarded = false;
  space.advice.ForEach(run, [&](PageRange, Advice advice) { guarded = guarded || advice.guard; });
  return !guarded && !space.Unsettled();
}

}  // namespace

void FaultHandler::Add(AddressSpace& space, const uffd_msg& message) {
  const auto& details = message.arg.pagefault;
  Fault fault{.key = {space.id, details.address >> kPageShift},
              .since = now_,
              .thread = static_cast<pid_t>(details.feat.ptid),
              .write = (details.flags & UFFD_PAGEFAULT_FLAG_WRITE) != 0,
              .protection = (details.flags & UFFD_PAGEFAULT_FLAG_WP) != 0,
              .by_agent = space.agent && static_cast<pid_t>(details.feat.ptid) == space.agent->tid()};
  if (!Requests::IsSignal(space, fault.key.page)) ++statistics_.faults;
  if (Serve(space, fault)) return;
  fault.waited = true;
  waiting_.push_back(fault);
}

bool FaultHandler::Retry() {
  if (waiting_.empty()) return false;
  const uint64_t fetched = statistics_.pages_fetched;
  const size_t served = std::erase_if(waiting_, [&](Fault& fault) {
    AddressSpace& space = *spaces_.Find(fault.key.space);
    if (!Serve(space, fault)) return false;
    if (space.agent && space.agent->channel().faults_starved) space.agent->channel().faults_starved = false;
    if (Requests::IsSignal(space, fault.key.page)) return true;
    const auto waited = static_cast<uint64_t>((Clock::now() - fault.since) / std::chrono::nanoseconds(1));
    statistics_.stall_ns += waited;
    if (fault.missed) statistics_.miss_latency.Record(waited);
    return true;
  });
  return served > 0 || statistics_.pages_fetched != fetched;
}

void FaultHandler::NoteEvent(const AddressSpace& space) {
  if (!space.agent) return;
  space.agent->channel().faults_starved = std::any_of(
      waiting_.begin(), waiting_.end(),
      [&](const Fault& fault) { return fault.key.space == space.id && now_ - fault.since > kStarvedAfter; });
}

void FaultHandler::Forget(SpaceId space) {
  std::erase_if(waiting_, [&](const Fault& fault) { return fault.key.space == space; });
}

bool FaultHandler::Serve(AddressSpace& space, Fault& fault) {
  const PageNumber number = fault.key.page;
  if (space.needs_lost_page) return false;
  if (Requests::IsSignal(space, number)) return requests_.Signal(space, number, fault.thread);
  if (space.Unsettled(number)) return false;
  Page& page = space.pages.Get(number);
  if (page.state == PageState::kEvicting && !evictions_.Cancel(space, page, false)) return false;
  if (page.state == PageState::kLost) return Lost(space, number, page);
  if (page.away()) return Fetch(space, fault, page);
  if (page.present() && fault.fetching) return true;
  if (fault.protection) return AllowWrite(space, number, page);
  return page.present() ? Present(space, fault, page) : FirstTouch(space, fault);
}

bool FaultHandler::MustWaitForRoom(const Fault& fault) const {
  return states_.free_pages() == 0 && !fault.by_agent && evictor_.RoomIsComing();
}

bool FaultHandler::Fetch(AddressSpace& space, Fault& fault, const Page& page) {
  if (page.state == PageState::kFetching) {
    if (std::exchange(fault.missed, true)) return false;
    ++statistics_.late_prefetches;
    read_ahead_.LateMiss(space, fault.key.page, fault.write);
    return false;
  }
  // Its transfer came to nothing and has woken it.
  if (fault.fetching) {
    space.userfault.Wake({fault.key.page, fault.key.page + 1});
    return true;
  }
  if (MustWaitForRoom(fault) || !read_ahead_.Miss(space, fault.key.page, fault.write)) return false;
  fault.missed = fault.fetching = true;
  ++statistics_.demand_misses;
  return false;
}

bool FaultHandler::FirstTouch(AddressSpace& space, const Fault& fault) {
  const PageNumber number = fault.key.page;
  // The fault may be older than the guard. If there is no guard after all, it comes again.
  if (fault.waited && space.advice.At(number).guard) {
    space.userfault.Wake({number, number + 1});
    return true;
  }
  if (MustWaitForRoom(fault)) return false;
  const bool plenty = states_.free_pages() > states_.budget() / 4 + kZeroPages;
  const size_t most = plenty ? kZeroPages : std::clamp<size_t>(states_.spare_pages(), 1, kTightZeroRun);
  PageRange run = FirstTouchRun(space.pages, number, most, plenty);
  if (!MayFillAhead(space, run)) run = {number, number + 1};
  if (!plenty) states_.NoteDemand(run.size());
  const auto fill = [&](PageRange pages, bool one_mapping) {
    Copy copy{.pages = pages, .bytes = Zeros(), .one_mapping = one_mapping};
    space.userfault.Fill(copy);
    // A page that is there already is left untouched: it may be one that the kernel is about to drop.
    for (PageNumber at = pages.begin; at < pages.begin + copy.done; ++at) {
      states_.Admit(space, at, space.pages.Get(at), Admission::kFirstTouch);
    }
    return copy;
  };
  // The pages below may lie in another mapping, or be in the way, and then the fault goes on without them.
  if (run.begin == number || !fill(run, true).Covers(number)) {
    const Copy copy = fill({number, run.end}, false);
    if (copy.done == 0 && Transient(copy.error)) return false;
    if (copy.done == 0) space.userfault.Wake({number, number + 1});
  }
  ++statistics_.first_touches;
  return true;
}

bool FaultHandler::AllowWrite(AddressSpace& space, PageNumber number, Page& page) {
  PageRange run{number, number + 1};
  if (page.state == PageState::kResidentUncharged && space.agent)
    states_.Admit(space, number, page, Admission::kMiss);
  if (page.state == PageState::kLocal && !page.dirty()) {
    ++statistics_.write_faults;
    page.rewritten = true;
    if (page.sampled) space.write_guess.SampleWritten();
    if (!page.unevictable) states_.policy().Touch(page.frame());
    run = WriteRun(space.pages, number);
  }
  for (PageNumber at = run.begin; at < run.end; ++at) states_.MarkDirty(space.pages.Get(at));
  const int error = space.userfault.Unprotect(run, true);
  if (Transient(error)) return false;
  if (error != 0) space.userfault.Wake(run);
  return true;
}

bool FaultHandler::Present(AddressSpace& space, const Fault& fault, Page& page) {
  if (!fault.missed && !CheckPresent(space, fault.key.page, page)) return false;
  space.userfault.Wake({fault.key.page, fault.key.page + 1});
  return true;
}

// The fault is probably older than the page. The only way to find out is to put something in its place.
bool FaultHandler::CheckPresent(AddressSpace& space, PageNumber number, Page& page) {
  int error = page.may_be_zeros ? EINVAL : space.userfault.Poison(number);
  if (error == EINVAL) {
    Copy copy{.pages = {number, number + 1}, .bytes = Zeros(), .wake = false};
    space.userfault.Fill(copy);
    error = copy.error;
  }
  if (error != 0) return !Transient(error);
  if (!page.may_be_zeros) {
    space.needs_lost_page = number;
    return false;
  }
  states_.MarkDirty(page);
  return true;
}

bool FaultHandler::Lost(AddressSpace& space, PageNumber number, Page& page) {
  if (!space.orphaned) {
    space.needs_lost_page = number;
    return false;
  }
  if (now_ - space.since < kTimeToDie) return false;
  const int error = space.userfault.Poison(number);
  if (Transient(error)) return false;
  if (error == 0) {
    Log("process " + std::to_string(space.pid) +
        " was killed in mid-eviction, so a child that shared its memory gets SIGBUS; the job is unharmed");
  } else if (error == EEXIST) {
    states_.Discard(space, page);  // It never left.
  }
  space.userfault.Wake({number, number + 1});
  return true;
}

}  // namespace farheap
