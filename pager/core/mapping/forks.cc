#include "pager/core/mapping/forks.h"

namespace farheap {

void Forks::OnFork(AddressSpace& parent, AddressSpace& child) {
  mappings_.FinishRemapEarly(parent);
  evictions_.CancelRange(parent, kAllPages, PendingEvictions::Holding::kEventLock);
  if (parent.kept_local()) child.KeepLocal();
  child.may_have_left_out_pages_ =
      parent.may_have_left_out_pages_ || parent.agent() == nullptr || parent.has_found_;
  child.unmapped_ = parent.unmapped_;
  child.unsettled_since_ = job_.now;
  // The preload has had most pages protected before the fork, and the child has inherited that.
  parent.pages().TakeChanged(parent.to_protect_);
  child.to_protect_ = parent.to_protect_;
  child.pages().ForkFrom(parent.pages());
  child.uncharged_ = parent.uncharged_;
  child.injected_ = parent.injected_;
  child.has_found_ = parent.has_found_;
  child.may_find_ = parent.may_find_;
  child.unmarked_ = parent.unmarked_;

  std::vector<PageNumber> moving = page_ins_.UnderWay(parent);
  if (Agent* agent = parent.agent())
    agent->ForEachOpen([&](uint16_t index) { moving.push_back(agent->record(index).page); });
  for (const PageNumber number : moving) {
    const PageState state = child.pages().StateOf(number);
    if (state != PageState::kFetching && state != PageState::kEvicting) continue;
    Page& page = child.pages().Get(number);
    job_.pages.Discard(child, page);
    mappings_.Duplicate(parent, *parent.pages().Find(number), page);
    if (parent.Found(number)) child.NoteUnmarked(number);
  }
  child.verifying_ = !child.unmarked_.empty();

  parent.advice_.ForEach(kAllPages, [&](PageRange pages, Advice advice) {
    if (!advice.dont_fork) child.advice_.Assign(pages, advice);
    if (!advice.dont_fork && !advice.wipe_on_fork) return;
    child.pages().ForEach(pages, [&](PageNumber, Page& page) { job_.pages.Discard(child, page); });
    child.pages().Prune(pages);
  });
}

void Forks::Protect(AddressSpace& space) {
  space.pages().TakeChanged(space.to_protect_);
  Run(space);
}

bool Forks::Run(AddressSpace& space) {
  // Protecting a page that has gone would leave a marker, which would be taken for that page.
  if (space.has_found_ && space.Unsettled()) return false;
  for (std::vector<PageRange>& ranges = space.to_protect_; !ranges.empty(); ranges.pop_back()) {
    for (PageRange& rest = ranges.back(); !rest.empty();) {
      const PageRange part = space.advice().FirstRun(rest);
      // The kernel writes to stacks and pinned pages without waiting for a fault.
      if (!space.advice().At(part.begin).keep_local() && !ProtectDirtyPages(space, part)) return false;
      rest.begin = part.end;
    }
  }
  return true;
}

bool Forks::ProtectDirtyPages(AddressSpace& space, PageRange pages) {
  // A run goes on over clean and remote pages, which saves calls. An untouched page may be another mapping's,
  // and in found memory only FoundMemory may mark a remote one.
  PageRange run;
  PageNumber next{};
  const PageNumber stopped = space.pages().VisitWhile(pages, [&](PageNumber number, const Page& page) {
    const bool breaks = std::exchange(next, number + 1) != number || (space.has_found_ && !page.present());
    if (breaks && !ProtectRun(space.memory(), std::exchange(run, {}))) return false;
    if (page.present() && page.dirty()) run = {run.empty() ? number : run.begin, next};
    return true;
  });
  return stopped == pages.end && ProtectRun(space.memory(), run);
}

bool Forks::ProtectRun(MemoryPort& memory, PageRange run) {
  const int error = run.empty() ? 0 : memory.Protect(run);
  if (error != ENOENT || run.size() == 1) return !Transient(error);
  // Older kernels take one mapping at a time.
  const PageNumber middle = run.begin + run.size() / 2;
  return ProtectRun(memory, {run.begin, middle}) && ProtectRun(memory, {middle, run.end});
}

}  // namespace farheap
