#pragma once

#include "pager/core/mapping/forks.h"

namespace farheap {

// Charges the budget for pages that a process has without a frame: those that it had before it attached, or
// kept when its parent's left. They enter at the cold end and no faster than room is made, so they push out
// each other first. Only those that looks have found in use enter like new pages.
class InheritedPages {
 public:
  InheritedPages(JobState& job, const Forks& forks) : job_(job), forks_(forks) {}

  // Finds the pages that a newly registered range has already.
  void Adopt(AddressSpace& space, PageRange pages);
  // The same, given the kernel's entries. Without any, it takes every page for present, and eviction then
  // shows which are there. The pages are probably still those of `parent`, if there is one.
  void Adopt(AddressSpace& space, PageRange pages, std::span<const PageEntry> entries,
             AddressSpace* parent = nullptr);
  // Charges one batch. True if there was any to charge.
  bool Run();
  // When Run next has work even if nothing else happens.
  Time Deadline() const;

 private:
  JobState& job_;
  const Forks& forks_;
  PageKey next_;  // Where the last batch ended.
};

}  // namespace farheap
