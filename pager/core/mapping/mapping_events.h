#pragma once

#include "pager/core/evict/pending_evictions.h"

namespace farheap {

// Keeps a page table in step with its address space. Events only say where to look: some kernels send an
// unmap event for a call that fails, and some give a remap event the wrong length.
class MappingEvents {
 public:
  MappingEvents(PageStates& states, PendingEvictions& orders, Store& store)
      : states_(states), evictions_(orders), store_(store) {}

  // The events. The caller holds the event lock, or the space has no open order.
  void OnRemove(AddressSpace& space, PageRange pages);
  void OnUnmap(AddressSpace& space, PageRange pages);
  void OnRemap(AddressSpace& space, PageRange from, PageNumber to);
  // Makes `child` a snapshot that shares every stored page.
  void OnFork(AddressSpace& parent, AddressSpace& child);

  // Asks the kernel what the events so far have done. `refused` says that the last call is known to have
  // failed. True if anything was settled.
  bool Settle(AddressSpace& space, bool refused = false);
  // Forgets a range that is known to be gone.
  void Forget(AddressSpace& space, PageRange pages);

 private:
  enum class Outcome { kNotYet, kGone, kIntact, kUnknown };

  Outcome Examine(AddressSpace& space, PageRange pages, bool refused);
  Outcome ExamineUnreported(AddressSpace& space, PageRange pages);
  void LoseFarPages(AddressSpace& space, PageRange pages);
  void RecallUnderLock(AddressSpace& space, PageRange pages);
  void FinishRemapIfTouched(AddressSpace& space, PageRange pages);
  void FinishRemap(AddressSpace& space);
  void MovePage(AddressSpace& space, Page& page, PageNumber target);
  // Settles a leaving page if it can. Returns what a copy of the page elsewhere is, with a slot of its own.
  Page Duplicate(AddressSpace& space, Page& page);

  PageStates& states_;
  PendingEvictions& evictions_;
  Store& store_;
  uint64_t last_run_ = 0;
};

}  // namespace farheap
