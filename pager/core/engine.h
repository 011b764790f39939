#pragma once

#include <functional>
#include <optional>

#include "pager/core/fault/fault_handler.h"
#include "pager/core/mapping/mapping_events.h"
#include "pager/linux/agent_acceptor.h"
#include "pager/linux/kernel_support.h"
#include "pager/linux/poller.h"

namespace farheap {

// Pages the address spaces of one job. A failure means that the job has to be stopped; until it has been,
// the engine must not be destroyed, because a closed userfaultfd turns far pages into zeros.
class Engine {
 public:
  // `report` is as for Requests.
  Engine(const KernelSupport& kernel, Store& store, EventPoller& poller, Statistics& statistics,
         const Time& now, std::function<void(bool)> report);

  Status Admit(PendingAgent pending);
  // The descriptors of a space have become readable.
  Status HearSpace(SpaceId id, bool spinning);
  void HearAgent(SpaceId id);

  // While the loop spins and one space alone is faulting, that one is taken out of the poller and read
  // directly, which saves a system call and a callback on each fault.
  bool HasFavourite() const { return favourite_ != nullptr; }
  Result<bool> ReadFavourite();
  Status DropFavourite();

  // Does all that can be done without waiting. True if anything happened.
  // `crowded` says that other programs want the cores.
  Result<bool> Run(bool cpu_contended);
  // Returns how long the loop may sleep, if there is a limit.
  std::optional<Duration> PrepareToSleep();

  void SetBudget(uint64_t bytes);
  // Fills in the statistics that are not kept up all the time.
  void UpdateStatistics();
  const AddressSpaces& spaces() const { return spaces_; }

 private:
  Result<AddressSpace*> AddSpace(Userfault userfault);
  Result<AddressSpace*> Claimed(PendingAgent& pending, AttachReply& reply);
  Result<bool> Read(AddressSpace& space);
  Status ApplyEvent(AddressSpace& space, const uffd_msg& event);
  void Detach(AddressSpace& space);
  void RemoveEndedSpaces();
  void AnnouncePressure();

  KernelSupport kernel_;
  Store& store_;
  EventPoller& poller_;
  Statistics& statistics_;
  const Time& now_;
  AddressSpaces spaces_;
  PageStates states_;
  RetryQueue retry_queue_;
  PendingEvictions evictions_;
  Evictor evictor_;
  PageIns page_ins_;
  ReadAhead read_ahead_;
  MappingEvents mappings_;
  Requests requests_;
  FaultHandler faults_;
  uint64_t idle_heap_limit_ = 0;
  Time worked_at_;
  AddressSpace* favourite_ = nullptr;
  SpaceId last_heard_{};
  size_t heard_in_a_row_ = 0;
};

}  // namespace farheap
