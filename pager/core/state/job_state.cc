#include "pager/core/state/job_state.h"

#include "common/base/check.h"
#include "common/base/format.h"

namespace farheap {

void JobState::NeedLostPage(const AddressSpace& space, PageNumber number) {
  failure = Error{Format(
      "process {} needs its page at {:#x}, whose contents are no longer known, so the job is being stopped; "
      "make mapping calls through libc, not by inline assembly, or else report this with the kernel's "
      "version",
      space.pid(), AddressOf(number))};
}

void JobState::CheckInvariants(std::vector<uint32_t> references) const {
  using enum PageState;
  PageCount resident;
  PageCount evicting;
  PageCount unevictable;
  size_t candidates = 0;
  for (AddressSpace* space : spaces.all()) {
    PageCount uncharged;
    Agent* agent = space->agent();
    space->pages().ForEach(kAllPages, [&](PageNumber number, const Page& page) {
      const bool framed = page.is(kResident) || page.is(kEvicting);
      resident += framed ? 1 : 0;
      evicting += page.is(kEvicting) ? 1 : 0;
      uncharged += page.is(kResidentUncharged) ? 1 : 0;
      unevictable += page.unevictable() ? 1 : 0;
      candidates += page.is(kResident) && !page.unevictable() ? 1 : 0;
      Check(!framed || policy.key(page.frame()) == PageKey{space->id(), number},
            "a page's frame names that page");
      Check(!page.away() || !page.dirty(), "a page that is away is stored");
      if (page.is(kEvicting)) {
        Check(agent != nullptr && agent->record(page.order()).open &&
                  agent->record(page.order()).page == number,
              "a page that is being evicted has an open order");
      }
      const auto slot = static_cast<size_t>(page.slot());
      Check(!page.stored() || (slot < references.size() && references[slot]-- > 0),
            "the store counts each reference");
    });
    Check(uncharged == space->uncharged(), "a space counts its uncharged pages");
    if (agent == nullptr) continue;
    agent->ForEachOpen([&](uint16_t index) {
      const Page& page = space->pages().Get(agent->record(index).page);
      Check(page.is(kEvicting) && page.order() == index, "an open order is for a page that is being evicted");
    });
  }
  Check(resident == budget.resident() && evicting == budget.evicting() && unevictable == budget.unevictable(),
        "the budget counts the pages");
  Check(candidates == policy.candidates(), "the policy has every page that could be evicted");
  Check(std::ranges::all_of(references, [](uint32_t count) { return count == 0; }),
        "no stored page has leaked");
}

}  // namespace farheap
