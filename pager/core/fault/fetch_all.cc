#include "pager/core/fault/fetch_all.h"

namespace farheap {
namespace {

// The job may be detached next, and a lost page must not read as zeros then. False if it has to be tried
// again.
bool Poison(AddressSpace& space, PageNumber number) {
  if (space.Unsettled(number)) return false;
  Page& page = space.pages().Get(number);
  MemoryPort& memory = space.memory();
  // Without its marker, the page has been given up.
  const int error = page.marked() ? memory.ZeroIfEmpty(number) : EEXIST;
  if (error != EEXIST) return !Transient(error);
  if (Transient(memory.Unprotect(OnePage(number), false))) return false;
  PageStates::ForgetMarker(page);
  return !Transient(memory.Poison(number));
}

}  // namespace

bool FetchAll::Run() {
  if (done_) return false;
  AddressSpace* space = job_.spaces.FirstFrom(next_.space);
  if (space == nullptr) {
    // A remap or a fork may have put pages where the search had been already.
    next_ = {};
    return done_ = CountAway() == 0;
  }
  if (space->id() != next_.space) next_ = {space->id(), {}};
  evictions_.CancelRange(*space, kAllPages);
  next_.page =
      space->pages().VisitWhile({next_.page, kAllPages.end}, [&](PageNumber number, const Page& page) {
        return page.present() || (page.is(PageState::kLost) && Poison(*space, number));
      });
  if (next_.page == kAllPages.end) {
    next_ = {NextId(space->id()), {}};
    return true;
  }
  const uint64_t fetched = job_.statistics.pages_fetched;
  if (!space->Unsettled()) read_ahead_.FetchNow(*space, {next_.page, kAllPages.end}, kAllPages.size());
  return job_.statistics.pages_fetched != fetched;
}

PageCount FetchAll::CountAway() const {
  PageCount away;
  for (const AddressSpace* space : job_.spaces.all()) {
    space->pages().VisitAll(kAllPages, [&](PageNumber, const Page& page) {
      away += page.present() || page.is(PageState::kLost) ? 0 : 1;
    });
  }
  return away;
}

}  // namespace farheap
