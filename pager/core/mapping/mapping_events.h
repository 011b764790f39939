#pragma once

#include "pager/core/evict/pending_evictions.h"

namespace farheap {

// Keeps a page table in step with its address space. Events only say where to look: some kernels send an
// unmap event for a call that fails, and some give a remap event the wrong length.
class Layout {
 public:
  Layout(Ledger& ledger, Orders& orders, Store& store) : ledger_(ledger), orders_(orders), store_(store) {}

  // The events. The caller holds the event lock, or the space has no open order.
  void OnRemove(Space& space, PageRange pages);
  void OnUnmap(Space& space, PageRange pages);
  void OnRemap(Space& space, PageRange from, PageNumber to);
  // Makes `child` a snapshot that shares every stored page.
  void OnFork(Space& parent, Space& child);

  // Asks the kernel what the events so far have done. `refused` says that the last call is known to have
  // failed. True if anything was settled.
  bool Settle(Space& space, bool refused = false);
  // Forgets a range that is known to be gone.
  void Forget(Space& space, PageRange pages);

 private:
  enum class Outcome { kNotYet, kGone, kIntact, kUnknown };

  Outcome Examine(Space& space, PageRange pages, bool refused);
  Outcome ExamineUnreported(Space& space, PageRange pages);
  void LoseFarPages(Space& space, PageRange pages);
  void RecallUnderLock(Space& space, PageRange pages);
  void FinishRemapIfTouched(Space& space, PageRange pages);
  void FinishRemap(Space& space);
  void MovePage(Space& space, Page& page, PageNumber target);
  // Settles a leaving page if it can. Returns what a copy of the page elsewhere is, with a slot of its own.
  Page Duplicate(Space& space, Page& page);

  Ledger& ledger_;
  Orders& orders_;
  Store& store_;
  uint64_t last_run_ = 0;
};

}  // namespace farheap
