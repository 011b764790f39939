#pragma once

#include "client/store.h"
#include "pager/policy/policy.h"

namespace farheap {

enum class PageState : uint8_t {
  kUntouched,  // A fault gets zeros. It is always safe to think this of a page that is present.
  kResident,
  kResidentUncharged,  // Outside the budget: shared with a parent, or in a process that has no agent.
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
  // A fork may have made it copy-on-write.
  bool shared() const { return shared_; }
  // It changed while it was last resident, so it is likely to change again.
  bool rewritten() const { return rewritten_; }
  // An eviction has failed, and it waits in the RetryQueue.
  bool unevictable() const { return unevictable_; }
  // If this present page turns out to be missing, it was all zeros or the program had the kernel drop it.
  bool may_be_zeros() const { return may_be_zeros_; }

  // While kResident or kEvicting.
  FrameId frame() const { return FrameId{wide_}; }
  // While kEvicting.
  uint16_t order() const { return narrow_; }

 private:
  friend class PageStates;

  Slot slot_ = Slot::kNone;
  PageState state_ = PageState::kUntouched;
  bool shared_ : 1 = false;
  bool rewritten_ : 1 = false;
  bool writable_ : 1 = false;  // Only with a stored copy.
  bool unevictable_ : 1 = false;
  bool may_be_zeros_ : 1 = false;
  // The order while kEvicting, and the history's heat while away.
  uint16_t narrow_ = 0;
  // The frame, or while away the history's time.
  uint32_t wide_ = 0;
};
static_assert(sizeof(Page) == 12);

}  // namespace farheap
