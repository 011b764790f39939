#include "pager/core/mapping/forks.h"

namespace farheap {

void Forks::OnFork(AddressSpace& parent, AddressSpace& child) {
  evictions_.CancelRange(parent, kAllPages, PendingEvictions::Holding::kEventLock);
  parent.changes().OpenBatch(job_.now);
  parent.changes().has_forks = true;
  // The preload has had most pages protected before the fork, and the child has inherited that.
  parent.pages().TakeChanged(parent.fork_duties().to_protect);
  // With markers, the pager does not rely on having heard all fork advice.
  child.InheritFrom(parent, job_.now, parent.agent() != nullptr && !job_.kernel.has_markers);
  CopyMovingPages(parent, child);

  parent.advice().ForEach(kAllPages, [&](PageRange pages, Advice advice) {
    if (!advice.dont_fork && !advice.wipe_on_fork) return;
    if (job_.kernel.has_markers) return child.scans().wanted.Assign(pages, true);
    if (advice.dont_fork) child.advice().Assign(pages, {});
    child.pages().ForEach(pages, [&](PageNumber, Page& page) { job_.pages.Discard(child, page); });
    child.pages().Prune(pages);
  });
}

// A fetch or an order belongs to the parent alone. The child gets the stored copy, if that is certain.
void Forks::CopyMovingPages(AddressSpace& parent, AddressSpace& child) {
  std::vector<PageNumber> moving = page_ins_.UnderWay(parent);
  if (Agent* agent = parent.agent())
    agent->ForEachOpen([&](uint16_t index) { moving.push_back(agent->record(index).page); });
  for (const PageNumber number : moving) {
    const PageState state = child.pages().StateOf(number);
    if (state != PageState::kFetching && state != PageState::kEvicting) continue;
    Page& page = child.pages().Get(number);
    job_.pages.Discard(child, page);
    const Page& original = *parent.pages().Find(number);
    // An order that could not be cancelled was a drop, though the agent may have given that up by now. Either
    // way, the page cannot have changed since it was stored.
    const bool dropping = original.is(PageState::kEvicting) &&
                          parent.agent()->status(original.order()) != EvictionStatus::kInterrupted;
    if (dropping && (parent.agent()->record(original.order()).discarded || original.dirty())) continue;
    job_.pages.Inherit(original, dropping || original.away(), original.marked(), page);
    if (!job_.kernel.has_markers || page.marked()) continue;
    child.unmarked().numbers.push_back(number);
    child.unmarked().inherited = true;
  }
}

void Forks::Protect(AddressSpace& space) const {
  space.pages().TakeChanged(space.fork_duties().to_protect);
  Run(space);
}

bool Forks::Run(AddressSpace& space) const {
  // Protecting a page that has gone would leave a marker, which would be taken for that page.
  if (job_.kernel.has_markers && space.Unsettled()) return false;
  for (std::vector<PageRange>& ranges = space.fork_duties().to_protect; !ranges.empty(); ranges.pop_back()) {
    for (PageRange& rest = ranges.back(); !rest.empty();) {
      const PageRange part = space.advice().FirstRun(rest);
      // The kernel writes to stacks and pinned pages without waiting for a fault.
      if (!space.advice().At(part.begin).keep_local() && !ProtectDirtyPages(space, part)) return false;
      rest.begin = part.end;
    }
  }
  return true;
}

bool Forks::ProtectDirtyPages(AddressSpace& space, PageRange pages) const {
  // A run goes on over clean and remote pages, which saves calls. An untouched page may be another mapping's,
  // and a remote one must not get back a marker that the kernel has taken away.
  PageRange run;
  PageNumber next{};
  const PageNumber stopped = space.pages().VisitWhile(pages, [&](PageNumber number, const Page& page) {
    const bool breaks =
        std::exchange(next, number + 1) != number || (job_.kernel.has_markers && !page.present());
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
