#pragma once

#include <span>

#include "pager/core/mapping/inherited_pages.h"
#include "pager/core/mapping/mapping_events.h"

namespace farheap {

// Pages the mappings that no preload has reported, but that were found in /proc.
//
// Nobody says what the program's calls did to such memory. So the pager write-protects each address that a
// page has left, which makes the kernel keep a marker there. The marker goes wherever the page would have:
// it moves with mremap, a fork copies it, and it vanishes when the page would have been wiped or unmapped.
class FoundMemory {
 public:
  FoundMemory(JobState& job, PendingEvictions& evictions, InheritedPages& inherited)
      : job_(job), evictions_(evictions), inherited_(inherited) {}

  // `thread_blocks` are where the kernel writes when a thread ends, without waiting for the pager.
  void OnFound(AddressSpace& space, std::vector<FoundMapping> mappings,
               std::span<const PageRange> thread_blocks);
  // Every call that raised one of the first `removals` remove events has returned. MADV_FREE has left its
  // pages in place, and they are now adopted again.
  static void OnRemovalsOver(AddressSpace& space, uint64_t removals);
  // Does one step of what there is to do. True if it got anywhere.
  bool Run(AddressSpace& space);
  static bool HasWork(const AddressSpace& space) {
    return !space.unmarked_.empty() || !space.to_track_.empty() || !space.to_adopt_.empty();
  }

 private:
  enum class Verdict : uint8_t { kNotYet, kInherited, kLeftOut, kUnknown };

  // These return false if they have to be tried again.
  bool Track(AddressSpace& space, FoundMapping mapping);
  bool VerifyInherited(AddressSpace& space);
  Verdict AskNeighbours(AddressSpace& space, PageNumber number);
  static bool Mark(AddressSpace& space);
  bool AdoptSome(AddressSpace& space);

  JobState& job_;
  PendingEvictions& evictions_;
  InheritedPages& inherited_;
};

}  // namespace farheap
