#pragma once

#include <map>

#include "pager/core/state/job_state.h"

namespace farheap {

// Keeps threads from returning from their mapping calls until the address space has been quiet. It does for a
// program what the preload's lock and its pauses would:
//
// - A thread that is held cannot move its pages on, so a batch has fewer possible orders.
// - The result of its call shows what an unmap did to a page that has no marker.
// - Threads that make calls without pause would keep every fault waiting.
class HeldCallers {
 public:
  explicit HeldCallers(JobState& job) : job_(job) {}

  // Whether the callers of the space's next event should be held. `starved` says that a fault has waited
  // long. `first_read` says that no fault has been read in this turn.
  bool Wanted(const AddressSpace& space, bool starved, bool first_read);
  // Holds the threads whose events wait to be read. False if nothing can be read now.
  bool Hold(AddressSpace& space);
  void BeforeReading(AddressSpace& space);
  // Fills in which held thread has raised the event.
  void NoteCaller(const AddressSpace& space, MappingEvent& event) const;
  // Lets the space's threads go on if it is time. True if it did.
  bool Release(AddressSpace& space, bool faults_wait);

  bool any() const { return !holds_.empty(); }
  void Forget(SpaceId space) { holds_.erase(space); }

 private:
  struct Held {
    std::vector<HeldCall> calls;
    std::optional<Time> quiet_at;
    bool releasing = false;
  };

  JobState& job_;
  std::map<SpaceId, Held> holds_;
};

}  // namespace farheap
