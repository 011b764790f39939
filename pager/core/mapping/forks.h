#pragma once

#include "pager/core/fault/page_ins.h"
#include "pager/core/mapping/mapping_events.h"

namespace farheap {

// Gives a child its parent's pages, and write-protects the pages that the two share, so that the pager hears
// of each copy on write. Only the budget relies on that protection: no page is taken for clean because of it.
class Forks {
 public:
  Forks(JobState& job, PendingEvictions& evictions, PageIns& page_ins, MappingEvents& mappings)
      : job_(job), evictions_(evictions), page_ins_(page_ins), mappings_(mappings) {}

  // The caller holds the parent's event lock, or the parent has no open order.
  void OnFork(AddressSpace& parent, AddressSpace& child);
  // Protects the pages that have become writable since the last call. Run does what the kernel puts off.
  static void Protect(AddressSpace& space);
  // True if it has finished with the space.
  static bool Run(AddressSpace& space);
  static bool HasWork(const AddressSpace& space) { return !space.to_protect_.empty(); }

 private:
  // These return false if the kernel wants to be asked again.
  static bool ProtectDirtyPages(AddressSpace& space, PageRange pages);
  static bool ProtectRun(MemoryPort& memory, PageRange run);

  JobState& job_;
  PendingEvictions& evictions_;
  PageIns& page_ins_;
  MappingEvents& mappings_;
};

}  // namespace farheap
