#include "pager/core/state/job_state.h"

#include "common/base/check.h"
#include "common/base/format.h"

namespace farheap {

void JobState::NeedLostPage(const AddressSpace& space, PageNumber number) {
  // A new child has no agent yet, so its pid is unknown.
  const std::string who = space.pid() != 0 ? Format("process {}", space.pid()) : "a child process";
  failure = Error{
      Format("{} needs its page at {:#x}, whose contents are no longer known, so the job is being stopped; "
             "see 'Limits' in farheap's compatibility.md, and report this with the kernel's version",
             who, AddressOf(number))};
}

bool JobState::HasOwnFrame(const AddressSpace& space, PageNumber number) const {
  const Page* page = space.pages().Find(number);
  return page != nullptr && page->is(PageState::kResident) && frames.entries(page->frame()) == 1 &&
         space.pages().HoldsAlone(number);
}

void JobState::CheckInvariants(std::vector<uint32_t> references) const {
  using enum PageState;
  // An entry that several tables hold counts once.
  std::vector<const Page*> entries;
  for (const AddressSpace* space : spaces.all()) {
    PageCount uncharged;
    Agent* agent = space->agent();
    space->pages().VisitAll(kAllPages, [&](PageNumber number, const Page& page) {
      entries.push_back(&page);
      uncharged += page.is(kResidentUncharged) ? 1 : 0;
      Check(!page.is(kResident) || policy.key(page.frame()).page == number, "a page's frame has its address");
      Check(!page.has_frame() || frames.evicting(page.frame()) == page.is(kEvicting),
            "a frame leaves all of its processes or none");
      Check(!page.away() || !page.dirty(), "a page that is away is stored");
      if (page.is(kEvicting)) {
        Check(agent != nullptr && agent->record(page.order()).open &&
                  agent->record(page.order()).page == number,
              "a page that is being evicted has an open order");
      }
    });
    Check(uncharged == space->uncharged(), "a space counts its uncharged pages");
    if (agent == nullptr) continue;
    agent->ForEachOpen([&](uint16_t index) {
      const Page* page = space->pages().Find(agent->record(index).page);
      Check(page != nullptr && page->is(kEvicting) && page->order() == index,
            "an open order is for a page that is being evicted");
    });
  }
  std::ranges::sort(entries);
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  std::vector<uint32_t> named;
  for (const Page* page : entries) {
    const auto slot = static_cast<size_t>(page->slot());
    Check(!page->stored() || (slot < references.size() && references[slot]-- > 0),
          "the store counts each reference");
    if (!page->has_frame()) continue;
    named.resize(std::max(named.size(), static_cast<size_t>(page->frame()) + 1));
    ++named[static_cast<size_t>(page->frame())];
  }
  Check(std::ranges::all_of(references, [](uint32_t count) { return count == 0; }),
        "no stored page has leaked");
  CheckFrames(named);
}

void JobState::CheckFrames(std::span<const uint32_t> entries) const {
  PageCount resident;
  PageCount evicting;
  PageCount unevictable;
  size_t candidates = 0;
  for (uint32_t index = 0; index < entries.size(); ++index) {
    if (entries[index] == 0) continue;
    const FrameId frame{index};
    Check(frames.entries(frame) == entries[index], "a frame counts its entries");
    resident += 1;
    evicting += frames.evicting(frame) ? 1 : 0;
    unevictable += frames.unevictable(frame) ? 1 : 0;
    candidates += frames.evicting(frame) || frames.unevictable(frame) ? 0 : 1;
  }
  Check(resident == budget.resident() && evicting == budget.evicting() && unevictable == budget.unevictable(),
        "the budget counts the frames");
  Check(candidates == policy.candidates(), "the policy has every frame that could be evicted");
}

}  // namespace farheap
