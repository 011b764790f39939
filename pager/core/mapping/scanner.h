#pragma once

#include "pager/core/mapping/inherited_pages.h"
#include "pager/core/mapping/proofs.h"

namespace farheap {

// Compares parts of a page table with the kernel's. It adopts the present pages that the table lacks, frees
// the far pages whose markers have gone, and removes markers that stand for no page.
class Scanner {
 public:
  Scanner(JobState& job, Proofs& proofs, InheritedPages& inherited)
      : job_(job), proofs_(proofs), inherited_(inherited) {}

  // Every call that raised one of the first `removals` remove events has returned. MADV_FREE has left its
  // pages in place, and they can now be adopted again.
  static void OnRemovalsOver(AddressSpace& space, uint64_t removals);
  static bool HasWork(const AddressSpace& space) {
    return space.scans().wanted.runs() > 0 && space.agent() != nullptr;
  }
  // Scans one slice. True if it got anywhere.
  bool Run(AddressSpace& space);

 private:
  // The start of the range, as far as it is one registered mapping or has none. Nothing if the kernel will
  // not say yet.
  static std::optional<std::pair<PageRange, bool>> FirstPart(AddressSpace& space, PageRange pages);
  // Whether the range has pages to adopt that the program's own userfaultfd may serve. They would never come
  // back.
  bool MayBeProgramsOwn(AddressSpace& space, PageRange pages, bool entries_known) const;
  // False if it has to be tried again.
  bool Compare(AddressSpace& space, PageRange pages);

  JobState& job_;
  Proofs& proofs_;
  InheritedPages& inherited_;
  std::vector<PageEntry> entries_;
};

}  // namespace farheap
