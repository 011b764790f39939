#include "pager/layout.h"

namespace farheap {

void Layout::Discard(Space& space, Page& page) {
  if (page.state == PageState::kLeaving && !orders_.Recall(space, page, true)) {
    // Nothing may be put at this address until the agent's drop is over.
    space.agent->record(page.order()).discarded = true;
  } else {
    ledger_.Discard(space, page);
  }
}

void Layout::Remove(Space& space, PageRange pages) {
  bool by_program = false;
  space.pages.ForEach(pages, [&](PageNumber, Page& page) {
    if (page.state == PageState::kLeaving && Orders::ClaimRemoveEvent(space, page)) return;
    by_program = true;
    Discard(space, page);
  });
  if (!by_program) return;
  space.pages.Prune(pages);
  space.advice.Update(pages, [](Advice& advice) { advice.stack = false; });
}

void Layout::Unmap(Space& space, PageRange pages) {
  space.pages.ForEach(pages, [&](PageNumber, Page& page) { Discard(space, page); });
  space.pages.Prune(pages);
  space.advice.Assign(pages, {});
}

Page Layout::Duplicate(Space& space, Page& page) {
  Page copy;
  if (page.state == PageState::kLeaving && !orders_.Recall(space, page, true)) {
    // Whether or not the drop has happened, the page cannot have changed since it was stored.
    if (space.agent->record(page.order()).discarded || page.dirty()) return copy;
    copy.state = PageState::kFar;
    copy.slot = page.slot;
  } else {
    copy = page;
    if (copy.away()) copy.state = PageState::kFar;
  }
  if (!copy.dirty()) store_.Retain(copy.slot);
  return copy;
}

void Layout::Remap(Space& space, PageRange from, PageNumber to) {
  if (from.begin == to) return;
  Unmap(space, {to, to + from.size()});
  space.pages.ForEach(from, [&](PageNumber number, Page& page) {
    const PageNumber target = number - from.begin + to;
    Page moved = Duplicate(space, page);
    Page& place = space.pages.Get(target);
    if (place.state != PageState::kUntouched) {
      // The agent is about to drop whatever lies there now.
      collided_ = true;
      return;
    }
    if (moved.state == PageState::kLocal) {
      ledger_.policy().Rekey(moved.frame(), {space.id, target});
      if (moved.parked) ledger_.Requeue(moved);
    }
    place = moved;
    if (page.state == PageState::kLeaving) return Discard(space, page);
    ledger_.MarkDirty(page);
    page = Page();
  });
  space.count_from = 0;
  space.pages.Prune(from);
  space.advice.Copy(from, to);
}

void Layout::Fork(Space& parent, Space& child) {
  child.signal_pages = parent.signal_pages;
  parent.advice.ForEach(kEverything, [&](PageRange pages, Advice advice) {
    if (!advice.dont_fork) child.advice.Assign(pages, advice);
  });
  parent.pages.ForEach(kEverything, [&](PageNumber number, Page& page) {
    const Advice advice = parent.advice.At(number);
    if (advice.dont_fork || advice.wipe_on_fork) return;
    Page copy = Duplicate(parent, page);
    if (copy.present()) {
      page.shared = copy.shared = true;
      copy.state = PageState::kUncounted;
      copy.parked = false;
      ++child.uncounted;
    }
    child.pages.Get(number) = copy;
  });
}

}  // namespace farheap
