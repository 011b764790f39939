#pragma once

#include "pager/core/evict/pending_evictions.h"
#include "pager/core/fault/page_ins.h"

namespace farheap {

// Gives a child its parent's pages, and write-protects the pages that the two share, so that the pager hears
// of each copy on write. Only the budget relies on that protection: no page is taken for clean because of it.
class Forks {
 public:
  Forks(JobState& job, PendingEvictions& evictions, PageIns& page_ins)
      : job_(job), evictions_(evictions), page_ins_(page_ins) {}

  // The caller holds the parent's event lock, or the parent has no open order.
  void OnFork(AddressSpace& parent, AddressSpace& child);
  // Protects the pages that have become writable since the last call. Run does what the kernel puts off.
  void Protect(AddressSpace& space) const;
  // True if it has finished with the space.
  bool Run(AddressSpace& space) const;
  static bool HasWork(const AddressSpace& space) { return !space.fork_duties().to_protect.empty(); }

 private:
  void CopyMovingPages(AddressSpace& parent, AddressSpace& child);
  // These return false if the kernel wants to be asked again.
  bool ProtectDirtyPages(AddressSpace& space, PageRange pages) const;
  static bool ProtectRun(MemoryPort& memory, PageRange run);

  JobState& job_;
  PendingEvictions& evictions_;
  PageIns& page_ins_;
};

}  // namespace farheap
