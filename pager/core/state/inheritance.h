#pragma once

// All that a fork passes from one address space to another, besides the page table.

#include <vector>

#include "pager/core/ports.h"
#include "pager/core/state/advice.h"
#include "pager/core/state/open_changes.h"

namespace farheap {

// What has turned out to be true of a program, and so of its children.
struct Habits {
  bool injected = false;     // It has no preload.
  bool may_find = false;     // The pager may look for its mappings, and trace it.
  bool joined_late = false;  // Pages that it may have shared had left the job before it joined.
  bool has_found = false;    // It has memory that no preload has reported.
  bool kept_local = false;   // Nothing is ever evicted again.
  // It has discarded, or has unmapped or moved, far memory without the preload.
  bool discards_unannounced = false;
  bool unmaps_unannounced = false;
  bool keeps_sources = false;     // It has used MREMAP_DONTUNMAP without the preload.
  bool guards_far_pages = false;  // It has put a guard on a far page of found memory.

  bool makes_unannounced_calls() const { return has_found || discards_unannounced || unmaps_unannounced; }
  Habits ForChild() const { return *this; }
};

// Far pages that have no marker yet. See markers.h.
struct UnmarkedPages {
  std::vector<PageNumber> numbers;  // Some may have come back or gone since.
  bool inherited = false;           // A fork has copied them, and may have wiped them or left them out.

  UnmarkedPages ForChild() const { return {numbers, !numbers.empty()}; }
};

// Where the page table has yet to be compared with the kernel's, and where a scan may adopt pages.
struct Scans {
  RangeMap<PageNumber, bool> wanted;
  // Found mappings that are known to be registered by the pager. They have been scanned, or will be.
  RangeMap<PageNumber, bool> covered;
  // Where a madvise may still be about to drop pages, with the number of its remove event.
  RangeMap<PageNumber, uint64_t> removing;
  uint64_t removals = 0;
  // Where the pager has forgotten a page that the kernel may have dropped. If the page was write-protected
  // after that, a marker is there. That is no reason for a scan, but the next one removes it.
  RangeMap<PageNumber, bool> dropped;

  bool IsDue(PageRange pages) const { return wanted.AnyIn(pages) || removing.AnyIn(pages); }
  // Whether a marker may stand for no page. MADV_FREE leaves such markers too.
  bool MayHaveStrayMarker(PageRange pages) const { return IsDue(pages) || dropped.AnyIn(pages); }
  // No call is under way in a child.
  Scans ForChild() const {
    Scans child{.wanted = wanted, .covered = covered, .dropped = dropped};
    removing.ForEach(kAllPages, [&](PageRange pages, uint64_t) { child.wanted.Assign(pages, true); });
    return child;
  }
};

// What the pager has yet to do about the pages that forks share or leave out.
struct ForkDuties {
  std::vector<PageRange> to_protect;  // Shared pages there may still be writable.
  bool may_have_left_out_pages = false;

  // The child has the protection that its parent had.
  ForkDuties ForChild(bool advice_is_known) const {
    return {to_protect, may_have_left_out_pages || !advice_is_known};
  }
};

struct Inheritance {
  Habits habits;
  AdviceMap advice;
  OpenChanges changes;
  UnmarkedPages unmarked;
  Scans scans;
  ForkDuties fork_duties;
  PageCount uncharged;

  Inheritance ForChild(SpaceId parent, Time now, bool advice_is_known) const {
    // This does not compile if a member is left out.
    const auto& [own_habits, own_advice, own_changes, own_unmarked, own_scans, duties, own_uncharged] = *this;
    return {own_habits.ForChild(),
            own_advice.ForChild(),
            own_changes.ForChild(parent, now),
            own_unmarked.ForChild(),
            own_scans.ForChild(),
            duties.ForChild(advice_is_known),
            own_uncharged};
  }
};

}  // namespace farheap
