#pragma once

#include "pager/core/evict/pending_evictions.h"

namespace farheap {

// Keeps a page table in step with its address space. Events only say where to look: some kernels send an
// unmap event for a call that fails, and some give a remap event the wrong length.
class MappingEvents {
 public:
  MappingEvents(JobState& job, PendingEvictions& evictions) : job_(job), evictions_(evictions) {}

  // The events. The caller holds the event lock, or the space has no open order.
  void OnRemove(AddressSpace& space, PageRange pages);
  void OnUnmap(AddressSpace& space, PageRange pages);
  void OnRemap(AddressSpace& space, PageRange from, PageNumber to);
  // Applies a remap that is waiting for further events, because an event has come that is no part of it.
  void FinishRemapEarly(AddressSpace& space);
  // Gives an untouched page the contents of one that is being fetched, or whose eviction could not be
  // cancelled.
  void Duplicate(AddressSpace& space, const Page& original, Page& page);

  // Asks the kernel what the events so far have done. `refused` says that the last call is known to have
  // failed. True if anything was settled.
  bool Settle(AddressSpace& space, bool refused = false);
  // Whether a request has to wait for Settle. A process without an agent makes requests for that alone.
  static bool HoldsUpRequests(const AddressSpace& space) {
    return space.remap_ || (space.agent() == nullptr && space.Unsettled());
  }
  // Forgets a range that is known to be gone.
  void Forget(AddressSpace& space, PageRange pages);

  // Calls `change(Advice&)` for each part of the range.
  template <typename Change>
  static void Advise(AddressSpace& space, PageRange pages, Change change) {
    space.advice_.Update(pages, change);
  }
  static void ExpectWaitsBeforeGrowth(AddressSpace& space) { space.waits_before_growth_ = true; }

 private:
  using Event = AddressSpace::PendingRemap::Event;
  enum class Outcome : uint8_t { kNotYet, kGone, kIntact, kUnknown };

  static std::vector<PageRange> UnmappedRuns(const AddressSpace& space, PageRange pages);
  Outcome ExamineFound(AddressSpace& space, PageRange pages);
  Outcome Examine(AddressSpace& space, PageRange pages, bool refused);
  static Outcome ExamineUnreported(AddressSpace& space, PageRange pages);
  // Asks the kernel about each page. False if it will not say yet.
  bool DiscardUnmappedPages(AddressSpace& space, PageRange pages);
  void LoseRemotePages(AddressSpace& space, PageRange pages);
  bool Postpone(AddressSpace& space, const Event& event);
  void FinishRemapIfTouched(AddressSpace& space, PageRange pages);
  void MovePage(AddressSpace& space, Page& page, PageNumber target);

  JobState& job_;
  PendingEvictions& evictions_;
  uint64_t last_run_ = 0;
};

}  // namespace farheap
