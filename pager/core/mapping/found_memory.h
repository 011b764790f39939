#pragma once

#include <map>
#include <span>

#include "pager/core/mapping/proofs.h"

namespace farheap {

// A private anonymous mapping, as /proc showed it a moment ago.
struct FoundMapping {
  PageRange pages;
  bool accessible = true;
};

// The addresses between two mappings that must not be paged, and the mappings that lay among them.
struct FoundArea {
  PageRange pages;
  std::vector<FoundMapping> mappings;
};

// Registers the mappings that no preload has reported, but that were found in /proc.
//
// Registering part of a mapping splits it, and the program's mremap then fails. A mapping can grow or be
// replaced at any time, so the pager registers the whole area, with whatever it holds by then.
//
// It does so even if the mappings are registered already. Only that call fails, with EBUSY, if the program
// serves one with its own userfaultfd. A page that left such a mapping would never come back.
class FoundMemory {
 public:
  FoundMemory(JobState& job, PendingEvictions& evictions, Proofs& proofs)
      : job_(job), evictions_(evictions), proofs_(proofs) {}

  // `thread_blocks` are where the kernel writes when a thread ends, without waiting for the pager.
  void OnFound(AddressSpace& space, std::vector<FoundArea> areas, std::span<const PageRange> thread_blocks);
  // True if it got anywhere.
  bool Run(AddressSpace& space);
  bool HasWork() const { return !areas_.empty(); }
  void Forget(SpaceId space);

 private:
  // False if it has to be tried again.
  bool Track(AddressSpace& space, const FoundArea& area);
  // Looks at `ranges` and at the holes of the area. False if it has to be tried again.
  bool DiscardReplaced(AddressSpace& space, const FoundArea& area, std::vector<PageRange> ranges);
  void Register(AddressSpace& space, PageRange area, std::span<const FoundMapping> mappings);
  // Returns 0 or an errno value, which is EAGAIN if a mapping now reaches across an end of the range.
  static int RegisterWhole(MemoryPort& memory, PageRange pages);

  JobState& job_;
  PendingEvictions& evictions_;
  Proofs& proofs_;
  std::map<SpaceId, std::vector<FoundArea>> areas_;
  std::map<PageKey, int> refusals_;  // By the start of an area: how often in a row the kernel has refused it.
};

}  // namespace farheap
