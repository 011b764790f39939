#include "pager/core/mapping/requests.h"

#include "pager/linux/process_scan.h"

namespace farheap {
namespace {

constexpr size_t kMaxGuessedPages = 16 * kGiB / kPageSize;

// Lets a thread that waits on a signal page go on. The page starts with `word` if it was missing.
bool Release(const AddressSpace& space, PageNumber number, uint64_t word) {
  const PageRange one{number, number + 1};
  int error = space.userfault.Unprotect(one, false);
  if (error == 0) {
    const std::array<uint64_t, kPageSize / sizeof word> contents{word};
    Copy copy{.pages = one, .bytes = reinterpret_cast<const std::byte*>(contents.data()), .wake = false};
    space.userfault.Fill(copy);
    error = copy.error;
  }
  if (error == EAGAIN || error == ENOMEM) return false;
  space.userfault.Wake(one);
  return true;
}

// A fault names its thread as that thread's own PID namespace does, so the number may mean another process
// here.
bool HasToken(pid_t pid, const AddressSpace& space) {
  uint64_t token = 0;
  const uint64_t address = (space.signal_pages + kTokenPage) << kPageShift;
  return ReadProcessFile(pid, "mem", address, std::as_writable_bytes(std::span(&token, 1))) &&
         token == space.token;
}

}  // namespace

bool Requests::Signal(AddressSpace& space, PageNumber number, pid_t thread) {
  // A process without an agent cannot report its calls, so it rings to let the pager catch up with them.
  if (space.remap || (!space.agent && space.Unsettled())) return false;
  if (number == space.signal_pages + kNoAgentPage && !GoWithoutAgent(space, thread)) return false;
  if (number < space.signal_pages + kFirstDoorbell) return Release(space, number, space.token);
  if (space.agent) {
    Mailbox& mailbox = space.agent->channel().mailbox;
    if (mailbox.open.load(std::memory_order_acquire)) {
      if (!Answer(space, mailbox)) return false;
      space.request_progress.reset();
      mailbox.open.store(false, std::memory_order_release);
    }
  }
  const PageNumber other =
      space.signal_pages + (number == space.signal_pages + kFirstDoorbell ? kSecondDoorbell : kFirstDoorbell);
  return space.userfault.Protect({other, other + 1}) != EAGAIN && Release(space, number, 0);
}

// No agent will hold the userfaultfd, so if the pager and the keeper died, far pages would read as zeros.
// The process must either die with them or have no far pages.
bool Requests::GoWithoutAgent(AddressSpace& space, pid_t thread) {
  if (!space.kill_on_close && !space.request_progress) {
    if (space.pid == 0 && HasToken(thread, space)) space.pid = thread;
    space.kill_on_close = KillOnClose::Arrange(space.pid, space.userfault.fd());
    space.request_progress = 0;
  }
  return space.kill_on_close || PageInAll(space, kEverything);
}

bool Requests::Answer(AddressSpace& space, Mailbox& mailbox) {
  const PageRange pages{mailbox.addresses.begin >> kPageShift, mailbox.addresses.end >> kPageShift};
  const auto advise = [&](auto change) { space.advice.Update(pages, change); };
  const bool first_try = !space.request_progress;
  if (first_try) space.request_progress = 0;
  mailbox.error = 0;
  switch (mailbox.kind) {
    case RequestKind::kTrack:
      if (!Forget(space, pages)) return false;
      mailbox.error = space.userfault.Register(pages);
      break;
    case RequestKind::kForget:
      return Forget(space, pages);
    case RequestKind::kWatchThreads:
      space.watch_threads = true;
      break;
    case RequestKind::kAdopt:
      Adopt(space, pages);
      break;
    case RequestKind::kDontFork:
    case RequestKind::kDoFork:
      advise([&](Advice& advice) { advice.dont_fork = mailbox.kind == RequestKind::kDontFork; });
      break;
    case RequestKind::kWipeOnFork:
    case RequestKind::kKeepOnFork:
      advise([&](Advice& advice) { advice.wipe_on_fork = mailbox.kind == RequestKind::kWipeOnFork; });
      break;
    case RequestKind::kPin:
      if (first_try) advise([](Advice& advice) { ++advice.pins; });
      return PageInAll(space, pages);
    case RequestKind::kPinStack:
      if (first_try) advise([](Advice& advice) { advice.stack = true; });
      return PageInAll(space, pages) && MakeWritable(space, pages);
    case RequestKind::kUnpin:
      advise([](Advice& advice) { advice.pins -= advice.pins > 0 ? 1 : 0; });
      evictor_.RetryRange(space, pages);
      break;
    case RequestKind::kUnpinStack:
      advise([](Advice& advice) { advice.stack = false; });
      evictor_.RetryRange(space, pages);
      break;
    case RequestKind::kHoldLocal:
      if (first_try) evictor_.HoldLocal(space.id, pages);
      return evictor_.RecallEverywhere(pages);
    case RequestKind::kReleaseHold:
      evictor_.ReleaseHold(space.id, pages);
      break;
    case RequestKind::kPrefetch:
      evictions_.CancelRange(space, pages);
      read_ahead_.QueuePrefetch(space, pages);
      break;
    case RequestKind::kEvict:
      evictor_.PageOut(space, pages);
      break;
    case RequestKind::kPause:
      return Pause(space);
    case RequestKind::kPageInAll:
      return Pause(space) && PageInAll(space, kEverything);
    case RequestKind::kResume:
    case RequestKind::kResumeAfterFork:
      Resume(space, mailbox.kind == RequestKind::kResumeAfterFork);
      break;
    case RequestKind::kRetire:
      if (first_try) space.kill_on_close = KillOnClose::Arrange(space.pid, space.userfault.fd());
      if (!Pause(space) || !(space.kill_on_close || PageInAll(space, kEverything))) return false;
      space.agent->Send(AgentMessage::kRetire);
      break;
    case RequestKind::kUnmapRefused:
      mappings_.Settle(space, true);
      return !space.Unsettled();
    case RequestKind::kGuard:
    case RequestKind::kUnguard:
      advise([&](Advice& advice) { advice.guard = mailbox.kind == RequestKind::kGuard; });
      return mailbox.kind == RequestKind::kUnguard || DiscardPages(space, pages);
    case RequestKind::kMarkDirty:
      space.pages.ForEach(kEverything, [&](PageNumber, Page& page) {
        if (page.present()) states_.MarkDirty(page);
      });
      break;
    case RequestKind::kKeepLocal:
      space.kept_local = true;
      evictions_.CancelAll(space);
      return !space.agent->busy();
    case RequestKind::kCount:
    case RequestKind::kWriteStatistics:
      report_(mailbox.kind == RequestKind::kWriteStatistics);
      mailbox.counts = statistics_;
      break;
    default:
      mailbox.error = EINVAL;
  }
  return true;
}

bool Requests::DiscardPages(AddressSpace& space, PageRange pages) {
  if (space.pages.VisitWhile(pages, [](PageNumber, Page&) { return false; }) == pages.end) return true;
  // An event that is still unread could be carrying these pages elsewhere.
  if (space.userfault.Changing()) return false;
  return pages.end == space.pages.VisitWhile(pages, [&](PageNumber, Page& page) {
    if (page.state == PageState::kEvicting && !evictions_.Cancel(space, page, false)) return false;
    states_.Discard(space, page);
    return true;
  });
}

// A new mapping has no history, but the table may have: a fork leaves mappings out without an event.
bool Requests::Forget(AddressSpace& space, PageRange pages) {
  if (!DiscardPages(space, pages)) return false;
  mappings_.Forget(space, pages);
  return true;
}

// They are counted as inherited pages are: at the cold end, and no faster than room is made.
void Requests::Adopt(AddressSpace& space, PageRange pages) {
  std::vector<uint64_t> entries(std::min<size_t>(pages.size(), Mailbox::kMaxAdoptPages));
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62U;
  if (!ReadProcessFile(space.pid, "pagemap", pages.begin * sizeof(uint64_t),
                       std::as_writable_bytes(std::span(entries)))) {
    // Eviction will show which are there. The limit keeps a sparse terabyte from filling the table.
    if (space.uncounted > kMaxGuessedPages) return;
    std::fill(entries.begin(), entries.end(), kPresentOrSwapped);
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    if ((entries[i] & kPresentOrSwapped) == 0) continue;
    Page& page = space.pages.Get(pages.begin + i);
    if (page.state != PageState::kUntouched) continue;
    page.state = PageState::kResidentUncharged;
    page.shared = page.may_be_zeros = true;
    ++space.uncounted;
  }
  space.count_from = 0;
}

bool Requests::Pause(AddressSpace& space) {
  space.paused = true;
  evictions_.CancelAll(space);
  return !space.agent->busy();
}

bool Requests::PageInAll(AddressSpace& space, PageRange pages) {
  PageNumber& progress = space.request_progress.value();
  progress = space.pages.VisitWhile({std::max(progress, pages.begin), pages.end},
                                    [&](PageNumber number, Page& page) {
                                      if (space.Unsettled(number)) return false;
                                      if (page.state == PageState::kEvicting)
                                        evictions_.Cancel(space, page, false);
                                      if (page.state == PageState::kLost) space.needs_lost_page = number;
                                      return page.present() || page.state == PageState::kUntouched;
                                    });
  if (progress == pages.end) return true;
  const bool keep_budget = space.Evictable() && evictor_.RoomIsComing();
  read_ahead_.FetchNow(space, {progress, pages.end}, keep_budget ? states_.free_pages() : SIZE_MAX);
  return false;
}

// The kernel clears a thread's id at its exit without waiting for a write fault.
bool Requests::MakeWritable(AddressSpace& space, PageRange pages) {
  space.pages.ForEach(pages, [&](PageNumber, Page& page) { states_.MarkDirty(page); });
  return space.userfault.Unprotect(pages, false) != EAGAIN;
}

void Requests::Resume(AddressSpace& space, bool forked) {
  space.paused = false;
  if (forked) space.pages.ForEach(kEverything, [](PageNumber, Page& page) { page.shared = page.present(); });
  evictor_.RetryRange(space, kEverything);
}

}  // namespace farheap
