#pragma once

#include "pager/core/evict/pending_evictions.h"

namespace farheap {

// Keeps orders from an agent until a look at its process has shown that their pages may leave.
//
// The pages are write-protected before the look begins, and lifting that cancels the order. So whatever
// writes to one of them, or takes hold of it for writing, came before the look and is found by it.
class OrderGate {
 public:
  OrderGate(JobState& job, PendingEvictions& pending) : job_(job), pending_(pending) {}

  // Starts or continues the look for a space that has orders waiting. True if the agent has got them.
  bool Run(AddressSpace& space);
  // When Run should next be called for a look that is under way.
  Time Deadline() const;
  // Whether a look is waiting for its process, which may itself be waiting for room.
  bool Blocked() const;

 private:
  void Report(AddressSpace& space, const Clearance& clearance);

  JobState& job_;
  PendingEvictions& pending_;
};

}  // namespace farheap
