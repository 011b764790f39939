#include "pager/requests.h"

namespace farheap {
namespace {

// Lets a thread that waits on a signal page go on. The page starts with `word` if it was missing.
bool Release(const Space& space, PageNumber number, uint64_t word) {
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

}  // namespace

bool Requests::Signal(Space& space, PageNumber number) {
  if (number == space.signal_pages + kTokenPage) return Release(space, number, space.token);
  if (space.agent) {
    Mailbox& mailbox = space.agent->channel().mailbox;
    if (mailbox.open.load(std::memory_order_acquire)) {
      if (!Answer(space, mailbox)) return false;
      space.request_progress.reset();
      mailbox.open.store(false, std::memory_order_release);
    }
  }
  const PageNumber other =
      space.signal_pages + (number == space.signal_pages + kFirstBell ? kSecondBell : kFirstBell);
  return space.userfault.Protect({other, other + 1}) != EAGAIN && Release(space, number, 0);
}

bool Requests::Answer(Space& space, Mailbox& mailbox) {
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
      Adopt(space, pages, mailbox);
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
      return BringHome(space, pages);
    case RequestKind::kPinStack:
      if (first_try) advise([](Advice& advice) { advice.stack = true; });
      return BringHome(space, pages) && MakeWritable(space, pages);
    case RequestKind::kUnpin:
      advise([](Advice& advice) { advice.pins -= advice.pins > 0 ? 1 : 0; });
      evictor_.Unpark(space, pages);
      break;
    case RequestKind::kUnpinStack:
      advise([](Advice& advice) { advice.stack = false; });
      evictor_.Unpark(space, pages);
      break;
    case RequestKind::kShield:
      if (first_try) evictor_.Shield(space.id, pages);
      return evictor_.RecallEverywhere(pages);
    case RequestKind::kUnshield:
      evictor_.Unshield(space.id, pages);
      break;
    case RequestKind::kPrefetch:
      orders_.RecallRange(space, pages);
      fetcher_.Wish(space, pages);
      break;
    case RequestKind::kEvict:
      evictor_.Expel(space, pages);
      break;
    case RequestKind::kPause:
      return Pause(space);
    case RequestKind::kBringHome:
      return Pause(space) && BringHome(space, kEverything);
    case RequestKind::kResume:
    case RequestKind::kResumeAfterFork:
      Resume(space, mailbox.kind == RequestKind::kResumeAfterFork);
      break;
    case RequestKind::kRetire:
      if (!Pause(space)) return false;
      space.agent->Send(Nudge::kRetire);
      break;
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

// A new mapping has no history, but the table may have: a fork leaves mappings out without an event.
bool Requests::Forget(Space& space, PageRange pages) {
  const auto stop = [](PageNumber, Page&) { return false; };
  if (space.pages.VisitWhile(pages, stop) != pages.end) {
    // An event that is still unread could be carrying these pages elsewhere.
    const PageNumber token = space.signal_pages + kTokenPage;
    if (space.userfault.Unprotect({token, token + 1}, false) == EAGAIN) return false;
    const PageNumber stuck = space.pages.VisitWhile(pages, [&](PageNumber, Page& page) {
      if (page.state == PageState::kLeaving && !orders_.Recall(space, page, false)) return false;
      ledger_.Discard(space, page);
      return true;
    });
    if (stuck != pages.end) return false;
  }
  space.advice.Assign(pages, {});
  return true;
}

// They are counted as inherited pages are: at the cold end, and no faster than room is made.
void Requests::Adopt(Space& space, PageRange pages, const Mailbox& mailbox) {
  for (size_t i = 0; i < std::min<size_t>(pages.size(), Mailbox::kMaxAdoptPages); ++i) {
    if ((mailbox.present[i] & 1U) == 0) continue;
    Page& page = space.pages.Get(pages.begin + i);
    if (page.state != PageState::kUntouched) continue;
    page.state = PageState::kUncounted;
    page.shared = true;
    ++space.uncounted;
  }
  space.count_from = 0;
}

bool Requests::Pause(Space& space) {
  space.paused = true;
  orders_.RecallAll(space);
  return !space.agent->busy();
}

bool Requests::BringHome(Space& space, PageRange pages) {
  PageNumber& progress = space.request_progress.value();
  progress =
      space.pages.VisitWhile({std::max(progress, pages.begin), pages.end}, [&](PageNumber, Page& page) {
        if (page.state == PageState::kLeaving) orders_.Recall(space, page, false);
        return page.present() || page.state == PageState::kUntouched;
      });
  if (progress == pages.end) return true;
  const bool keep_budget = space.Evictable() && evictor_.RoomIsComing();
  fetcher_.Force(space, {progress, pages.end}, keep_budget ? ledger_.Room() : SIZE_MAX);
  return false;
}

// The kernel clears a thread's id at its exit without waiting for a write fault.
bool Requests::MakeWritable(Space& space, PageRange pages) {
  space.pages.ForEach(pages, [&](PageNumber, Page& page) { ledger_.MarkDirty(page); });
  return space.userfault.Unprotect(pages, false) != EAGAIN;
}

void Requests::Resume(Space& space, bool forked) {
  space.paused = false;
  if (forked) space.pages.ForEach(kEverything, [](PageNumber, Page& page) { page.shared = page.present(); });
  evictor_.Unpark(space, kEverything);
}

}  // namespace farheap
