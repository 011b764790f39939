#pragma once

#include "client/store.h"
#include "pager/policy/policy.h"

namespace farheap {

enum class PageState : uint8_t {
  kUntouched,  // A fault gets zeros. It is always safe to think this of a page that is present.
  kResident,
  kResidentUncharged,  // Present, but not yet in the budget.
  kEvicting,           // The agent has an order for it.
  kRemote,
  kFetching,
  kLost,  // Its contents are unknown, so whoever needs them is stopped.
};

// What the pager knows of one page. Only PageStates changes it.
class Page {
 public:
  PageState state() const { return state_; }
  bool is(PageState state) const { return state_ == state; }
  bool present() const { return is(PageState::kResident) || is(PageState::kResidentUncharged); }
  bool away() const { return is(PageState::kRemote) || is(PageState::kFetching); }

  Slot slot() const { return slot_; }
  bool stored() const { return slot_ != Slot::kNone; }
  // It may differ from its stored copy, or has none. A present page that is not dirty is write-protected.
  bool dirty() const { return !stored() || writable_; }
  // A fork may have made it copy-on-write. Only PageTable::Get brings this and may_be_zeros up to date.
  bool shared() const { return shared_; }
  // It changed while it was last resident, so it is likely to change again.
  bool rewritten() const { return rewritten_; }
  // If this present page turns out to be missing, it was all zeros or the program had the kernel drop it.
  bool may_be_zeros() const { return may_be_zeros_; }

  // While it is away, the kernel has a marker in its place. See markers.h.
  bool marked() const { return marked_; }
  bool has_frame() const { return is(PageState::kResident) || is(PageState::kEvicting); }
  FrameId frame() const { return FrameId{wide_}; }
  // While it is away.
  EvictionHistory history() const { return {wide_, narrow_}; }
  // While it is uncharged: a look has found it used since an earlier look.
  bool in_use() const { return in_use_; }
  // While kEvicting.
  uint16_t order() const { return narrow_; }

  // Whether one entry can stand for both pages. The policy's history may differ.
  static bool CanShareEntry(const Page& a, const Page& b) {
    if (a.state_ != b.state_ || a.slot_ != b.slot_ || a.writable_ != b.writable_ || a.marked_ != b.marked_)
      return false;
    if (!a.is(PageState::kResident)) return a.is(PageState::kUntouched) || a.is(PageState::kRemote);
    return a.wide_ == b.wide_ && a.shared_ == b.shared_ && a.may_be_zeros_ == b.may_be_zeros_;
  }

 private:
  friend class PageStates;
  friend class PageTable;  // Marks the pages that a fork has shared.

  Slot slot_ = Slot::kNone;
  PageState state_ = PageState::kUntouched;
  bool shared_ : 1 = false;
  bool rewritten_ : 1 = false;
  bool writable_ : 1 = false;  // Only with a stored copy.
  bool may_be_zeros_ : 1 = false;
  bool marked_ : 1 = false;
  bool looked_at_ : 1 = false;
  bool in_use_ : 1 = false;
  // The order while kEvicting, and the history's heat while away.
  uint16_t narrow_ = 0;
  // The frame, or while away the history's time.
  uint32_t wide_ = 0;
};
static_assert(sizeof(Page) == 12);

}  // namespace farheap
