#pragma once

#include "pager/core/evict/pending_evictions.h"
#include "pager/core/mapping/change_plan.h"

namespace farheap {

// Carries out one ChangePlan on a page table.
//
// Where the plan leaves pages several places, the kernel is asked which of them has the pages. Failing that,
// a marked page gets an entry at each place, and its marker decides later. Two far pages that may be at one
// address are lost, and so is a page without a marker whose place is unknown.
class PageMoves {
 public:
  PageMoves(JobState& job, PendingEvictions& evictions, AddressSpace& space, const ChangePlan& plan);

  // False if a mapping call has begun meanwhile. The plan is then out of date.
  bool AskKernel();
  void Apply();

 private:
  struct Run {
    PageRange pages;
    ChangePlan::Fate fate;
  };
  enum class Answer : uint8_t { kNotYet, kThere, kUnknown };

  // How many runs may be at each address.
  void CountCandidates();
  bool IsAlone(PageRange pages) const;
  Answer Look(const Run& run, const ChangePlan::Place& place);
  // Tries some of the run's pages at the place. Returns the last answer of ZeroIfEmpty.
  int ProbePages(const Run& run, const ChangePlan::Place& place);
  // Whether the page is certain to be at the run's only place, unless a Doubt says otherwise.
  bool IsPlaced(const Run& run, PageNumber number) const;
  // Takes the page out of the table if it has to move. Returns an untouched page if not.
  Page Lift(const Run& run, PageNumber number, Page& page);
  void Put(const Run& run, PageNumber number, Page& page);
  void PutCopy(const Page& page, PageNumber place, bool certain);
  void MoveRecords();

  JobState& job_;
  PendingEvictions& evictions_;
  AddressSpace& space_;
  std::vector<Run> runs_;
  RangeMap<PageNumber, int> candidates_;
};

}  // namespace farheap
