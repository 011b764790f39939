#include "pager/core/mapping/requests.h"

#include "common/base/format.h"
#include "pager/core/mapping/mapping_events.h"

namespace farheap {
namespace {

PageNumber SignalPageOf(const AddressSpace& space, SignalPage page) {
  return space.signal_pages().begin + int{page};
}

// Lets a thread that waits on a signal page go on. The page starts with `word` if it was missing.
bool Release(MemoryPort& memory, PageNumber number, uint64_t word) {
  int error = memory.Unprotect(OnePage(number), false);
  if (error == 0) {
    const std::array<uint64_t, kPageSize / sizeof word> contents{word};
    Copy copy{.pages = OnePage(number),
              .bytes = word != 0 ? reinterpret_cast<const std::byte*>(contents.data()) : nullptr,
              .wake = false};
    memory.Fill(copy);
    error = copy.error;
  }
  if (!Transient(error)) memory.Wake(OnePage(number));
  return !Transient(error);
}

bool IsPinned(const AddressSpace& space, PageRange pages) {
  PageCount pinned;
  space.advice().ForEach(pages,
                         [&](PageRange part, Advice advice) { pinned += advice.pins > 0 ? part.size() : 0; });
  return pinned == pages.size();
}

}  // namespace

void Requests::Add(AddressSpace& space, const MemoryEvent& fault) {
  const Signal signal{{space.id(), fault.pages.begin}, fault.thread};
  if (!Serve(signal)) waiting_.push_back(signal);
}

bool Requests::Retry() {
  const uint64_t fetched = job_.statistics.pages_fetched;
  return std::erase_if(waiting_, [&](const Signal& signal) { return Serve(signal); }) > 0 ||
         job_.statistics.pages_fetched != fetched;
}

void Requests::Forget(SpaceId space) {
  Abandon(space);
  std::erase_if(waiting_, [&](const Signal& signal) { return signal.key.space == space; });
}

bool Requests::Serve(const Signal& signal) {
  AddressSpace& space = *job_.spaces.Find(signal.key.space);
  const PageNumber number = signal.key.page;
  const PageNumber first_doorbell = SignalPageOf(space, kFirstDoorbell);
  if (job_.failure || MappingEvents::HoldsUpRequests(space)) return false;
  if (number == SignalPageOf(space, kNoAgentPage)) {
    space.SuggestPid(signal.thread);
    if (!GoWithoutAgent(space, signal.thread)) return false;
    space.ExpectWaitsBeforeGrowth();
    Abandon(space.id());
  }
  if (number < first_doorbell) return Release(space.memory(), number, space.memory().token());
  if (space.agent() != nullptr && space.agent()->channel().mailbox.open.load(std::memory_order_acquire)) {
    Mailbox& mailbox = space.agent()->channel().mailbox;
    if (!Answer(space, mailbox, signal.thread)) return false;
    Abandon(space.id());
    mailbox.open.store(false, std::memory_order_release);
  }
  const PageNumber other = number == first_doorbell ? SignalPageOf(space, kSecondDoorbell) : first_doorbell;
  return space.memory().Protect(OnePage(other)) != EAGAIN && Release(space.memory(), number, 0);
}

// No agent will hold the userfaultfd, so if the pager and the supervisor died, far pages would read as zeros.
// The process must either die with them or have no far pages.
bool Requests::GoWithoutAgent(AddressSpace& space, pid_t thread) {
  return space.memory().KillWithPager(thread) || PageInAll(space, kAllPages);
}

bool Requests::Answer(AddressSpace& space, Mailbox& mailbox, pid_t thread) {
  using enum RequestKind;
  const RequestKind kind = mailbox.kind;
  const PageRange pages = PagesOf(mailbox.addresses).Clip(kAllPages);
  const bool first_try = progress_.try_emplace(space.id()).second;
  const auto advise = [&](auto change) {
    if (first_try) space.advice().Update(pages, change);
  };
  mailbox.error = 0;
  switch (kind) {
    case kTrack:
    case kGrown:
    case kForget:
      if (!ForgetRange(space, pages)) return false;
      if (kind == kTrack) mailbox.error = space.memory().Register(pages);
      if (kind != kForget && mailbox.error == 0) space.advice().Assign(pages, {.reported = true});
      break;
    case kAdopt:
      inherited_.Adopt(space, pages);
      break;
    case kUnmapRefused:
      proofs_.SettleUnmaps(space, pages);
      return !space.memory().Changing();
    case kDontFork:
    case kDoFork:
      advise([&](Advice& advice) { advice.dont_fork = kind == kDontFork; });
      break;
    case kWipeOnFork:
    case kKeepOnFork:
      advise([&](Advice& advice) { advice.wipe_on_fork = kind == kWipeOnFork; });
      break;
    case kGuard:
    case kUnguard:
      advise([&](Advice& advice) { advice.guard = kind == kGuard; });
      return kind == kUnguard || DiscardPages(space, pages);
    case kPin:
      advise([](Advice& advice) { ++advice.pins; });
      return PageInAll(space, pages);
    case kPinStack:
      advise([](Advice& advice) { advice.stack = true; });
      if (!PageInAll(space, pages)) return false;
      // The kernel clears a thread's id at its exit without waiting for a write fault.
      MarkDirty(space, pages);
      return space.memory().Unprotect(pages, false) != EAGAIN;
    case kUnpin:
      if (!IsPinned(space, pages)) {
        mailbox.error = ENOLCK;
        break;
      }
      [[fallthrough]];
    case kUnpinStack:
      advise([&](Advice& advice) {
        if (kind == kUnpin) --advice.pins;
        if (kind == kUnpinStack) advice.stack = false;
      });
      // Earlier forks left these pages writable. As they now count as changed, the next one protects them.
      space.pages().ForEach(pages, [](PageNumber, Page&) {});
      evictor_.RetryRange(space, pages);
      break;
    case kHoldLocal:
      if (first_try) evictor_.HoldLocal(space.id(), pages);
      return std::ranges::all_of(job_.spaces.all(), [&](AddressSpace* each) {
        return evictor_.pending().CancelRange(*each, pages);
      });
    case kReleaseHold:
      evictor_.ReleaseHold(space.id(), pages);
      break;
    case kPrefetch:
      evictor_.pending().CancelRange(space, pages);
      read_ahead_.QueuePrefetch(space, pages);
      break;
    case kEvict:
      evictor_.PageOut(space, pages);
      break;
    case kPause:
      return Pause(space);
    case kPageInAll:
      return Pause(space) && PageInAll(space, kAllPages);
    case kCheckRoom:
    case kCheckRoomForFork:
      if (!HasRoomForFarPages(space, kind == kCheckRoomForFork)) mailbox.error = ENOMEM;
      break;
    case kTrackedAll:
      space.habits().may_find = true;
      break;
    case kBeforeFork:
      forks_.Protect(space);
      break;
    case kResumeAfterFork:
      job_.pages.NoteFork();
      space.pages().NoteFork();
      forks_.Protect(space);
      [[fallthrough]];
    case kResume:
      space.Resume();
      evictor_.RetryRange(space, kAllPages);
      break;
    case kRetire:
      if (!Pause(space) || !GoWithoutAgent(space, thread)) return false;
      space.agent()->port().Send(AgentMessage::kRetire);
      break;
    case kMarkDirty:
      MarkDirty(space, kAllPages);
      break;
    case kKeepLocal:
      space.KeepLocal();
      return evictor_.pending().CancelRange(space, kAllPages) && !space.HasOrders();
    case kWatchThreads:
      space.agent()->channel().watch_threads = true;
      break;
    case kCount:
    case kWriteStatistics:
      job_.port.Report(kind == kWriteStatistics);
      mailbox.counts = job_.statistics;
      break;
    default:
      mailbox.error = EINVAL;
  }
  return true;
}

bool Requests::HasRoomForFarPages(const AddressSpace& space, bool for_fork) {
  PageCount away;
  space.pages().VisitAll(kAllPages, [&](PageNumber, const Page& page) { away += page.away() ? 1 : 0; });
  const bool fits = away == 0 || job_.port.HasRoomFor(away.bytes());
  if (!for_fork || away == 0 || std::exchange(fits ? warned_of_fork_ : warned_of_refused_fork_, true))
    return fits;
  job_.port.Warn(
      Format("process {} forks, so its whole heap must fit in RAM, and {} MiB of it are far{}; a fork "
             "fetches nothing in a process that starts while the host service runs and admits its user",
             space.pid(), (away.bytes() + kMiB - 1) / kMiB,
             fits ? "" : ". They do not fit under its memory limit, so the fork fails"));
  return fits;
}

bool Requests::DiscardPages(AddressSpace& space, PageRange pages) {
  if (space.pages().VisitWhile(pages, [](PageNumber, const Page&) { return false; }) == pages.end)
    return true;
  // An event that is still unread could be carrying these pages elsewhere.
  if (space.memory().Changing() || !evictor_.pending().CancelRange(space, pages)) return false;
  space.pages().ForEach(pages, [&](PageNumber, Page& page) { job_.pages.Discard(space, page); });
  return true;
}

// A new mapping has no history, but the table may have: a fork leaves mappings out without an event.
bool Requests::ForgetRange(AddressSpace& space, PageRange pages) {
  if (!DiscardPages(space, pages)) return false;
  proofs_.Forget(space, pages);
  return true;
}

bool Requests::Pause(AddressSpace& space) {
  space.Pause();
  evictor_.pending().CancelRange(space, kAllPages);
  return !space.HasOrders();
}

bool Requests::PageInAll(AddressSpace& space, PageRange pages) {
  PageNumber& progress = progress_[space.id()];
  const auto is_home = [&](PageNumber number, const Page& seen) {
    if (space.Unsettled(number)) return false;
    if (seen.present()) return true;
    Page& page = space.pages().Get(number);
    evictor_.pending().Cancel(space, page);
    if (page.is(PageState::kLost)) job_.NeedLostPage(space, number);
    return page.present() || page.is(PageState::kUntouched);
  };
  progress = space.pages().VisitWhile({std::max(progress, pages.begin), pages.end}, is_home);
  if (progress == pages.end) return true;
  const bool keep_budget = space.Evictable() && evictor_.RoomIsComing();
  read_ahead_.FetchNow(space, {progress, pages.end},
                       keep_budget ? job_.budget.free_pages() : kAllPages.size());
  return false;
}

void Requests::MarkDirty(AddressSpace& space, PageRange pages) {
  space.pages().VisitAll(pages, [&](PageNumber number, const Page& page) {
    if (page.present() && page.stored()) job_.pages.MarkDirty(space.pages().Get(number));
  });
}

}  // namespace farheap
