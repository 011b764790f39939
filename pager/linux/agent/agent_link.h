#pragma once

#include "pager/core/ports.h"
#include "pager/linux/agent/agent_acceptor.h"
#include "pager/linux/hazards/process_hazards.h"
#include "pager/linux/kernel_support.h"

namespace farheap {

// The pager's end of one agent's socket and channel.
class AgentLink final : public AgentPort {
 public:
  // Only the closing of `pipe` matters: see AgentKernel::WatchPager. Without `host` nobody looks for refused
  // facilities.
  AgentLink(PendingAgent agent, Fd pipe, Poller& poller, std::optional<HostHazards>& host,
            const KernelSupport& kernel)
      : agent_(std::move(agent)), pipe_(std::move(pipe)), poller_(poller), moves_(kernel.can_move) {
    if (host) hazards_.emplace(agent_.pid, *host);
  }
  ~AgentLink() override { poller_.Remove(agent_.socket.get()); }

  // Takes a message off the socket. False once the agent has gone.
  bool Listen() const;

  AgentChannel& channel() override { return *reinterpret_cast<AgentChannel*>(agent_.channel.data()); }
  pid_t pid() const override { return agent_.pid; }
  pid_t tid() const override { return agent_.request.agent_tid; }
  void Send(AgentMessage message) override;
  bool Stopped() override;
  bool Alone() override;
  bool ReadMemory(uint64_t address, std::span<std::byte> into) override;
  PinSearch FindPins() override;
  void FreeBuffers() override;
  Clearance LookForHazards() override;
  bool MayHaveHazards(bool reported) const override { return hazards_ && (!reported || hazards_->likely()); }

 private:
  PendingAgent agent_;
  Fd pipe_;
  Poller& poller_;
  const bool moves_;
  std::optional<ProcessHazards> hazards_;
  Time check_swap_at_;
};

}  // namespace farheap
