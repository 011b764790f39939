#pragma once

#include "pager/core/statistics.h"
#include "pager/policy/tuning.h"

namespace farheap {

// Counts the frames that are charged to the job, and says how many more may come in.
class Budget {
 public:
  explicit Budget(Statistics& statistics) : statistics_(statistics) {}

  PageCount pages() const { return PageCount(statistics_.budget_bytes / kPageSize); }
  // An elastic budget grows with each page that comes in, up to a ceiling. Only passes do not make it grow.
  bool elastic() const { return ceiling_ > 0; }
  // How far it can still grow.
  PageCount growth() const { return ceiling_.Less(resident_ + incoming_ + headroom()); }
  PageCount resident() const { return resident_; }  // Those being evicted included.
  PageCount incoming() const { return incoming_; }
  PageCount evicting() const { return evicting_; }
  PageCount unevictable() const { return unevictable_; }

  PageCount free_pages() const { return limit().Less(resident_ + incoming_); }
  // How many of those may go to pages that nobody has asked for yet.
  PageCount spare_pages() const { return free_pages().Less(kTuning.kept_for_faults); }
  // How much is kept free, so that a fault need not wait for an eviction. Free pages cost misses, so lone
  // misses get little. Runs get more while they keep coming: one is being installed while room is made for
  // the next.
  PageCount headroom() const {
    return std::min(kTuning.headroom_for_lone_misses.Of(pages()) + run_ * 2,
                    kTuning.most_headroom.Of(pages()));
  }
  // How many more pages must be evicted to restore the headroom.
  PageCount shortfall() const {
    return (resident_ + incoming_ - evicting_.Less(stuck_) + headroom()).Less(limit());
  }

  // Zero makes the budget fixed.
  void SetCeiling(PageCount pages) { ceiling_ = pages; }
  // Passes hold this many more pages than they should.
  void SetExcess(PageCount pages) { excess_ = pages; }
  // This many of the pages being evicted wait for an agent that is stopped.
  void SetStuck(PageCount pages) { stuck_ = pages; }
  // A fault would like to bring in this many pages.
  void NoteDemand(PageCount pages) { run_ = std::max(pages, run_.Less(1)); }
  // How many pages faults have lately brought in at once.
  PageCount run() const { return run_; }

  // For pages that are being fetched.
  void Reserve(PageCount pages) { incoming_ += pages; }
  void Unreserve(PageCount pages) { incoming_ -= pages; }

 private:
  friend class Frames;

  PageCount limit() const {
    const PageCount most = elastic() ? ceiling_ : pages();
    // Pages that cannot leave take at most three quarters of the budget from the others.
    const PageCount limit = std::max(most, unevictable_ + stuck_ + most / 4);
    if (!elastic() || excess_ == 0) return limit;
    return std::min(limit, (resident_ + incoming_ + headroom() * 2).Less(excess_ + evicting_));
  }
  void SetResident(PageCount pages) {
    resident_ = pages;
    statistics_.budget_bytes = std::max(statistics_.budget_bytes, std::min(pages, ceiling_).bytes());
    statistics_.local_bytes = pages.bytes();
    statistics_.peak_local_bytes = std::max(statistics_.peak_local_bytes, pages.bytes());
  }

  Statistics& statistics_;
  PageCount resident_;
  PageCount incoming_;
  PageCount evicting_;
  PageCount stuck_;
  PageCount unevictable_;
  PageCount run_;
  PageCount ceiling_;
  PageCount excess_;
};

}  // namespace farheap
