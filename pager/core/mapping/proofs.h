#pragma once

#include "pager/core/evict/pending_evictions.h"

namespace farheap {

// Decides what an unmap or a fork has done to pages, in reported and found memory alike.
//
// A marked page needs no decision: its marker is checked when it comes back. A present page needs none
// either, because the pager may always forget one, and a scan finds it again. That leaves the far pages
// without a marker: all of them before Linux 6.8, and later those that were leaving as the call began. For
// such a page the proof is the first of these that can be had:
//
// - after an unmap: a hole in its place; a page or marker that is still in the range; the result of the call,
//   from the preload or from the held caller;
// - after a fork: a hole in its place; a page or marker in the same mapping; that mapping's flags.
//
// With no proof the page is lost.
class Proofs {
 public:
  Proofs(JobState& job, PendingEvictions& evictions) : job_(job), evictions_(evictions) {}

  // The space's batch must be closed. These return true if they settled anything.
  bool SettleFork(AddressSpace& space);
  // The preload says that its call on `refused` has failed.
  bool SettleUnmaps(AddressSpace& space, PageRange refused = {});

  // Applies the results of unmaps that came before a fork to the child too. Only the parent's held callers
  // have them. False while one of those has yet to reach the end of its call.
  bool PassOnResults(AddressSpace& parent, AddressSpace& child);

  // Forgets a range that is known to be gone.
  void Forget(AddressSpace& space, PageRange pages);
  // Discards the pages of a range that lie in no registered mapping. False if the kernel will not say yet.
  bool DiscardUnregistered(AddressSpace& space, PageRange pages);

 private:
  enum class Outcome : uint8_t { kNotYet, kGone, kIntact, kUnknown };

  Outcome ExamineUnmap(AddressSpace& space, PageRange pages, bool refused);
  Outcome AskPages(AddressSpace& space, PageRange pages);
  Outcome AskCallers(AddressSpace& space, const Doubt& doubt);
  // For a range that may or may not have been replaced.
  void KeepWhatIsProved(AddressSpace& space, PageRange pages);
  Outcome ExamineFork(AddressSpace& space, PageNumber number);
  Outcome AskNeighbours(AddressSpace& space, PageNumber number);
  // Asks whether a present or marked page is there, and forgets it if not. Returns what ZeroIfEmpty does.
  int Probe(AddressSpace& space, PageNumber number);

  JobState& job_;
  PendingEvictions& evictions_;
};

}  // namespace farheap
