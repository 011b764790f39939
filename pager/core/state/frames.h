#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "pager/core/state/budget.h"
#include "pager/policy/policy.h"

namespace farheap {

// The pages of RAM that the budget counts. Pages that a fork shares have one frame between them, at the same
// address in each space. They are all resident, or all being evicted.
class Frames {
 public:
  Frames(Budget& budget, ReplacementPolicy& policy) : budget_(budget), policy_(policy) {}

  // How many entries of page tables name the frame. One entry may itself be in several tables.
  uint32_t entries(FrameId id) const { return At(id).entries; }
  bool evicting(FrameId id) const { return At(id).evicting; }
  // An eviction has failed, and it waits in the RetryQueue.
  bool unevictable(FrameId id) const { return At(id).unevictable; }

  // The kernel showed it as shared when it was found, perhaps with a process outside the job.
  bool found_shared(FrameId id) const { return At(id).found_shared; }
  void NoteFoundShared(FrameId id) { At(id).found_shared = true; }

  // A frame with one entry, which is a candidate for eviction.
  FrameId Take(PageKey key, Admission admission, EvictionHistory history) {
    const FrameId id = policy_.Admit(key, admission, history);
    if (static_cast<size_t>(id) >= frames_.size()) frames_.resize(static_cast<size_t>(id) + 1);
    At(id).entries = 1;
    budget_.SetResident(budget_.resident() + 1);
    return id;
  }
  void AddEntry(FrameId id) { ++At(id).entries; }
  void DropEntry(FrameId id) {
    if (Drop(id)) policy_.Forget(id);
  }
  // The same for a page that has been evicted. Returns its history if the frame is now free.
  std::optional<EvictionHistory> DropEvictedEntry(FrameId id) {
    return Drop(id) ? std::optional(policy_.Evicted(id)) : std::nullopt;
  }

  // Whether the store has a copy of it, which then saves no RAM.
  void SetStored(FrameId id, bool on) { Count(At(id).stored, on, stored_); }
  PageCount stored() const { return stored_; }
  void SetEvicting(FrameId id, bool on) { Count(At(id).evicting, on, budget_.evicting_); }
  void SetUnevictable(FrameId id, bool on) { Count(At(id).unevictable, on, budget_.unevictable_); }
  // Makes the frame a candidate for eviction again.
  void Requeue(FrameId id) {
    SetUnevictable(id, false);
    policy_.Return(id);
  }

 private:
  struct Frame {
    uint32_t entries = 0;
    bool evicting = false;
    bool unevictable = false;
    bool stored = false;
    bool found_shared = false;
  };

  Frame& At(FrameId id) { return frames_[static_cast<size_t>(id)]; }
  const Frame& At(FrameId id) const { return frames_[static_cast<size_t>(id)]; }
  static void Count(bool& flag, bool on, PageCount& count) {
    if (std::exchange(flag, on) != on) count = on ? count + 1 : count - 1;
  }
  bool Drop(FrameId id) {
    if (--At(id).entries > 0) return false;
    At(id).found_shared = false;
    SetStored(id, false);
    SetEvicting(id, false);
    SetUnevictable(id, false);
    budget_.SetResident(budget_.resident() - 1);
    return true;
  }

  Budget& budget_;
  ReplacementPolicy& policy_;
  std::vector<Frame> frames_;
  PageCount stored_;
};

}  // namespace farheap
