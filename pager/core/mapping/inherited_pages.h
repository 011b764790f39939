#pragma once

#include "pager/core/state/job_state.h"

namespace farheap {

// Charges the budget for pages that a process has without a frame: those that it had before it attached, or
// kept when its parent's left. They enter at the cold end and no faster than room is made, so they push out
// each other first.
class InheritedPages {
 public:
  explicit InheritedPages(JobState& job) : job_(job) {}

  // Finds the pages that a newly registered range has already.
  void Adopt(AddressSpace& space, PageRange pages);
  // Charges one batch. True if there was any to charge.
  bool Run();
  // When Run next has work even if nothing else happens.
  Time Deadline() const;

 private:
  JobState& job_;
  PageKey next_;  // Where the last batch ended.
};

}  // namespace farheap
