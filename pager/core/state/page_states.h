#pragma once

#include <string>

#include "pager/core/state/address_space.h"
#include "pager/core/state/budget.h"
#include "pager/core/state/frames.h"

namespace farheap {

// Makes every change to a page, and keeps the frames and the store's references in step.
// Each change checks the state that it starts from. A failed check stops the job.
class PageStates final : public PageTableOwner {
 public:
  // The rows of the table in docs/internals/page-states.md.
  static std::string TransitionTable();

  PageStates(Frames& frames, ReplacementPolicy& policy, Store& store, Statistics& statistics)
      : frames_(frames), policy_(policy), store_(store), statistics_(statistics) {}

  // The transitions.
  void FillZeros(AddressSpace& space, PageNumber number);
  // `original` is the page of the space's parent that it is probably a copy of, if any.
  void Adopt(AddressSpace& space, Page& page, const Page* original);
  // For a page in mid-transition that a fork or a remap has copied. Only its stored copy is certain, if it
  // is `stored`.
  void Inherit(const Page& original, bool stored, bool marked, Page& page);
  void Charge(AddressSpace& space, PageNumber number, Page& page, Admission admission);
  // The same for a page whose frame another process has been charged for.
  void Join(AddressSpace& space, Page& page, FrameId frame);
  void Uncharge(AddressSpace& space, Page& page);
  // The page is no candidate of the policy's.
  void StartEviction(Page& page, uint16_t order);
  // The caller then requeues its frame, or marks that unevictable.
  void CancelEviction(PageKey key, Page& page);
  void FinishEviction(Page& page);
  void StartFetch(Page& page);
  void CancelFetch(Page& page);
  void Install(AddressSpace& space, PageNumber number, Page& page, Admission admission);
  void Move(AddressSpace& space, Page& page, PageKey to, Page& place);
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
  void WriteBack(PageNumber number, Page& page, const NewPage& bytes);
  // Gives a resident page a frame of its own, if it shares one.
  void Separate(PageKey key, Page& page, Admission admission);
  static void MarkShared(Page& page) { page.shared_ = true; }
  static void MarkPrivate(Page& page) { page.shared_ = false; }
  static void NoteMarker(Page& page) { page.marked_ = true; }
  static void ForgetMarker(Page& page) { page.marked_ = false; }
  static void NoteLook(Page& page, bool used) {
    page.in_use_ = page.in_use_ || (used && page.looked_at_);
    page.looked_at_ = true;
  }
  // From now on, pages that may be shared are stored once.
  void NoteFork() { has_forked_ = true; }
  static void AllowZeros(Page& page) { page.may_be_zeros_ = true; }

  // While the servers are nearly full, few writable pages keep their stored copies.
  bool keeps_copies() const { return keeps_copies_; }
  void KeepCopies() { keeps_copies_ = true; }
  void DropCopies(const AddressSpaces& spaces);

 private:
  void OnCopied(const Page& page) override;
  void OnFreed(const Page& page) override;
  void TakeFrame(Page& page, PageKey key, Admission admission, EvictionHistory history);
  // Gives up all that the page holds.
  void Release(AddressSpace& space, Page& page);

  Frames& frames_;
  ReplacementPolicy& policy_;
  Store& store_;
  Statistics& statistics_;
  bool keeps_copies_ = true;
  bool has_forked_ = false;
  uint32_t made_writable_ = 0;
};

}  // namespace farheap
