#pragma once

#include <map>
#include <vector>

#include "pager/core/engine.h"
#include "pager/linux/agent/agent_link.h"
#include "pager/linux/hazards/process_hazards.h"
#include "pager/linux/kernel_support.h"
#include "pager/linux/userfault/userfault.h"

namespace farheap {

// Connects the descriptors of the job's processes to the engine.
class Processes {
 public:
  Processes(const KernelSupport& kernel, Poller& poller, Wakers& wakers, Engine& engine)
      : kernel_(kernel),
        poller_(poller),
        context_{poller, wakers, userfaults_, kernel.fill_replaces_guard, kernel.may_trace},
        engine_(engine) {}

  // For the processes that are admitted from now on.
  void LookForHazards() { hazards_.emplace(kernel_.deadly_trace_call.empty()); }

  Status Admit(PendingAgent pending);
  Status OnUserfaultReadable(SpaceId id, bool spinning);
  Status OnGateReadable(int gate);
  void OnAgentReadable(SpaceId id);

  // Tells every process that the job is over, and admits no more. Every page must be home. False if it has to
  // be called again.
  bool Detach();

  // While the loop spins and one space alone is faulting, that one is taken out of the poller and read
  // directly, which saves a system call and a callback on each fault.
  bool busy_polling() const { return BusyPolled() != nullptr; }
  // True if there was anything to read.
  Result<bool> BusyPoll();
  Status StopBusyPolling();

 private:
  Result<AddressSpace*> FindOrAddSpace(PendingAgent& pending, AttachReply& reply);
  Status AddHolder(Userfault& userfault, PendingAgent& pending);
  Userfault& UserfaultOf(const AddressSpace& space) const {
    return *userfaults_[static_cast<size_t>(space.id())];
  }
  AddressSpace* BusyPolled() const;
  Result<bool> Read(AddressSpace& space, bool spinning);

  KernelSupport kernel_;
  Poller& poller_;
  // The engine owns both kinds, and knows them only as ports.
  std::vector<Userfault*> userfaults_;
  std::map<SpaceId, const AgentLink*> agents_;
  Userfault::Context context_;
  Engine& engine_;
  std::optional<HostHazards> hazards_;
  SpaceId last_read_{};
  bool detached_ = false;
  size_t reads_in_a_row_ = 0;
  uint64_t busy_polled_token_ = 0;  // Of `last_read_`, whose id may have been reused.
};

}  // namespace farheap
