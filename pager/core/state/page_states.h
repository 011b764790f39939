#pragma once

#include <string>

#include "pager/core/state/address_space.h"
#include "pager/core/state/budget.h"

namespace farheap {

// Makes every change to a page, and keeps the budget, the policy's frames and the store's references in step.
// Each change checks the state that it starts from. A failed check stops the job.
class PageStates {
 public:
  // The rows of the table in docs/internals/page-states.md.
  static std::string TransitionTable();

  PageStates(Budget& budget, ReplacementPolicy& policy, Store& store, Statistics& statistics)
      : budget_(budget), policy_(policy), store_(store), statistics_(statistics) {}

  // The transitions.
  void FillZeros(AddressSpace& space, PageNumber number);
  void Adopt(AddressSpace& space, Page& page);
  // `stored` says that the parent's page is being dropped, so that only its stored copy is certain.
  void Inherit(Page& original, bool stored, AddressSpace& space, Page& page);
  void Charge(AddressSpace& space, PageNumber number, Page& page, Admission admission);
  void Uncharge(AddressSpace& space, Page& page);
  // The page is no candidate of the policy's.
  void StartEviction(Page& page, uint16_t order);
  // The caller then calls Requeue or MarkUnevictable.
  void CancelEviction(Page& page);
  void FinishEviction(Page& page);
  void StartFetch(Page& page);
  void CancelFetch(Page& page);
  void Install(AddressSpace& space, PageNumber number, Page& page, Admission admission);
  void Move(Page& page, PageKey to, Page& place);
  void Discard(AddressSpace& space, Page& page);
  void Lose(AddressSpace& space, Page& page);

  // These leave the state as it is.
  // Gives up the stored copy.
  void MarkDirty(Page& page);
  // For a page that may be written from now on. Its stored copy is kept, to be compared with it when it
  // leaves.
  void MarkWritable(Page& page) { MarkWritable(page, page.stored() && store_.Shared(page.slot())); }
  // The same while a fetch still holds the slot, so that the store cannot say whether a fork has shared it.
  void MarkWritable(Page& page, bool shared_copy);
  void NoteFirstWrite(AddressSpace& space, Page& page);
  void WriteBack(Page& page, PageBytes bytes);
  void MarkUnevictable(Page& page);
  // Makes a resident page a candidate for eviction again.
  void Requeue(Page& page);
  static void MarkShared(Page& page) { page.shared_ = true; }
  static void AllowZeros(Page& page) { page.may_be_zeros_ = true; }

  // While the servers are nearly full, few writable pages keep their stored copies.
  bool keeps_copies() const { return keeps_copies_; }
  void KeepCopies() { keeps_copies_ = true; }
  void DropCopies(const AddressSpaces& spaces);

 private:
  void TakeFrame(Page& page, PageKey key, Admission admission, EvictionHistory history);
  void FreeFrame(Page& page);
  void SetUnevictable(Page& page, bool unevictable);
  // Gives up all that the page holds.
  void Release(AddressSpace& space, Page& page);

  Budget& budget_;
  ReplacementPolicy& policy_;
  Store& store_;
  Statistics& statistics_;
  bool keeps_copies_ = true;
  uint32_t made_writable_ = 0;
};

}  // namespace farheap
