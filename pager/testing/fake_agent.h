#pragma once

#include "allocator/agent/order_runner.h"
#include "common/os/mapping.h"
#include "pager/testing/fake_memory.h"

namespace farheap::testing {

// The product's own OrderRunner, on the fake kernel.
class FakeAgent final : public AgentKernel, public std::enable_shared_from_this<FakeAgent> {
 public:
  static constexpr pid_t kThread = 1000;

  FakeAgent(Scheduler& scheduler, FakeMemory& memory, bool& mapping_lock);

  AgentChannel& channel() { return own_->channel; }
  // The pager's end.
  std::unique_ptr<AgentPort> Connect();
  bool RunBatch() { return runner_.RunBatch(); }
  // The agent's thread. Returns when it is told to retire.
  void Serve();

  Time stopped_until;
  bool unreadable = false;  // The pager cannot read the process's memory.
  bool gone = false;
  bool wakes_pager = false;

 private:
  class Port;

  // A signal can stop the agent only outside the kernel.
  void ReturnToUser();

  long Move(UffdMove& move) override;
  long MovePages(UffdMove& move);
  long Mark(uffdio_writeprotect& mark) override;
  void Unshare(ByteRange pages) override;
  void FaultForWriting(ByteRange pages) override;
  bool OpenStaging(std::byte* area, bool /*executable*/) override { return EmptyStaging(area); }
  bool EmptyStaging(std::byte* area) override;
  void CloseExecutableStaging(std::byte* /*area*/) override {}
  long WriteProtect(ByteRange pages) override;
  long Read(ByteRange pages, std::byte* into) override;
  void Drop(ByteRange pages) override;
  bool TryLockMappings() override;
  void UnlockMappings() override { mapping_lock_ = false; }
  void WatchPager(bool /*on*/) override { ReturnToUser(); }
  void Yield() override;

  Scheduler& scheduler_;
  FakeMemory& memory_;
  bool& mapping_lock_;
  Mapping mapping_;
  AgentMemory* own_;
  OrderRunner runner_;
  bool at_stop_ = false;
  std::optional<AgentMessage> message_;
};

}  // namespace farheap::testing
