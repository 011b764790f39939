#pragma once

#include "pager/core/mapping/held_callers.h"
#include "pager/core/mapping/inherited_events.h"
#include "pager/core/mapping/proofs.h"

namespace farheap {

// Keeps a page table in step with its address space. The kernel queues an event after it has let go of its
// lock, so events that are outstanding together have no known order. Nothing that cannot be undone is decided
// until the space is quiet.
class MappingEvents {
 public:
  MappingEvents(JobState& job, PendingEvictions& evictions, Proofs& proofs, HeldCallers& callers)
      : job_(job), evictions_(evictions), proofs_(proofs), callers_(callers) {}

  void BeforeReading(AddressSpace& space);
  // The caller holds the event lock, or the space has no open order.
  void Add(AddressSpace& space, MappingEvent event);
  // Applies what the kernel can now prove. True if anything was settled.
  bool Settle(AddressSpace& space);
  // The space has ended with its batch open.
  void Abandon(AddressSpace& space) { PassOnEvents(job_, space); }
  static bool HasWork(const AddressSpace& space) {
    return space.Unsettled() || !space.unmarked().numbers.empty();
  }
  // Whether a request has to wait for Settle. A process without an agent makes requests for that alone.
  static bool HoldsUpRequests(const AddressSpace& space) {
    return space.changes().batch_open() || (space.agent() == nullptr && space.changes().any());
  }

 private:
  // Whether the agent's own drop has raised this remove event.
  static bool ClaimForAgent(AddressSpace& space, PageRange pages);
  bool IsAnnounced(const AddressSpace& space, const MappingEvent& event) const;
  void StopEvicting(AddressSpace& space, const MappingEvent& event, PageRange pages);
  // False if the space is not quiet.
  bool CloseBatch(AddressSpace& space);
  void Remove(AddressSpace& space, PageRange pages);

  JobState& job_;
  PendingEvictions& evictions_;
  Proofs& proofs_;
  HeldCallers& callers_;
  uint64_t last_run_ = 0;
  uint32_t first_open_call_ = 0;  // Earlier announced calls were over before the last read.
};

}  // namespace farheap
