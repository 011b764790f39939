#pragma once

// From Linux 6.8, each address that a page has left is write-protected, which makes the kernel keep a marker
// there. The marker goes wherever the page would have: it moves with mremap, a fork copies it, and it
// vanishes when the page would have been wiped, discarded or unmapped. So it proves the page's fate, however
// the program made its calls.

#include "pager/core/state/job_state.h"

namespace farheap {

// Whether the page is far or lost, and nothing in the kernel stands for it.
inline bool IsUnmarked(const Page& page) {
  return !page.marked() && (page.away() || page.is(PageState::kLost));
}

// Marks the pages that the agent could not. True if it marked any.
bool MarkPages(JobState& job, AddressSpace& space);

// Checks that pages still have their markers, just before they are installed. One object serves one batch.
class MarkerCheck {
 public:
  enum class Answer : uint8_t {
    kInstall,
    kNotYet,
    kDiscarded,  // The page was wiped or replaced, and has been forgotten.
    kLeaveFar,   // A guard may have taken its place, and a fill would replace that.
  };

  MarkerCheck(JobState& job, AddressSpace& space) : job_(job), space_(space) {}

  // The pages that follow in `run` are about to be checked too. `needed` says that a thread waits for this
  // one.
  Answer Check(PageRange run, bool needed);

 private:
  JobState& job_;
  AddressSpace& space_;
  PageRange read_;
  std::array<PageEntry, Store::kMaxFetchPages> entries_;
};

}  // namespace farheap
