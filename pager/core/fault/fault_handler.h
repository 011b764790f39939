#pragma once

#include <vector>

#include "pager/core/evict/evictor.h"
#include "pager/core/fault/read_ahead.h"
#include "pager/core/fault/waiting_faults.h"

namespace farheap {

// Serves page faults. A fault only says that somebody waits at an address. What happens is decided by the
// page's state when the fault is served, so it does not matter what has changed since it was raised.
class FaultHandler {
 public:
  FaultHandler(JobState& job, Evictor& evictor, ReadAhead& read_ahead)
      : job_(job), evictor_(evictor), read_ahead_(read_ahead), waiting_(job) {}

  void Add(AddressSpace& space, const MemoryEvent& event);
  // Each of these serves the faults that were waiting for it, and returns true if there were any.
  bool OnPageIns(std::span<const PageIns::Ended> ended);
  bool OnRoom();
  bool Retry();
  // Whether Retry has anything to try.
  bool retrying() const { return waiting_.retrying(); }
  // When OnRoom has to be called, although no room has come.
  Time Deadline() const;
  // Whether threads should be woken together, and not each with its page.
  bool crowded() const { return waiting_.crowded(); }
  // Wakes the threads whose faults have been served.
  void Wake() { waiting_.Wake(); }

  // Records how long the faults that were just completed had waited.
  void CountStalls();
  // Whether a fault of the space has waited that long.
  bool Waits(const AddressSpace& space, Duration at_least = {}) const;
  // Whether one has waited so long that the process has to leave a gap between its mapping calls.
  bool Starved(const AddressSpace& space) const;
  void Forget(SpaceId space) { waiting_.Forget(space); }

 private:
  enum class Wait : uint8_t {
    kDone,
    kForPage,
    kForRoom,
    kForRetry,  // The kernel or the agent is busy with the address, and neither says when that is over.
  };

  // Serves the fault, or puts it on the list for what it needs. True unless that is another retry.
  bool Dispatch(Fault fault);
  void Complete(const Fault& fault);
  Wait Serve(AddressSpace& space, Fault& fault);
  Wait Fetch(AddressSpace& space, Fault& fault, const Page& page);
  Wait FirstTouch(AddressSpace& space, const Fault& fault);
  Wait AllowWrite(AddressSpace& space, const Fault& fault, Page& page);
  Wait CheckPresent(AddressSpace& space, PageNumber number, Page& page);
  Wait Lost(AddressSpace& space, PageNumber number, Page& page);
  bool RoomIsShort() const;
  bool MustWaitForRoom(const Fault& fault) const;

  JobState& job_;
  Evictor& evictor_;
  ReadAhead& read_ahead_;
  WaitingFaults waiting_;
  Time had_room_at_;  // When a fault that waited for room was last served.
  std::vector<Fault> ready_;
  std::vector<Fault> completed_;
};

}  // namespace farheap
