#pragma once

#include "pager/testing/fake_agent.h"

namespace farheap::testing {

// What the preload does in one process, in the same steps.
class FakePreload {
 public:
  // The preload's lock, and for a mapping call its count and its range in the channel. It does nothing for a
  // call that goes round the preload.
  class Lock {
   public:
    struct MappingCall {
      PageRange unmapped;
      PageRange target;
      PageRange discarded;
    };

    Lock(FakePreload& preload, bool taken, std::optional<MappingCall> mapping_call = std::nullopt);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    void Publish(std::optional<MappingCall> mapping_call);

    FakePreload& preload_;
    const bool taken_;
  };

  FakePreload(Scheduler& scheduler, FakeMemory& memory) : scheduler_(scheduler), memory_(memory) {}

  bool HasAgent() const { return agent && !agent->gone; }
  // Returns the pager's answer, or ENOTCONN without an agent.
  int Ask(pid_t thread, RequestKind kind, PageRange pages = {});
  // Returns once the pager has applied the events so far.
  void CatchUp(pid_t thread);
  // Reports every mapping that the preload has made, and their advice.
  void TrackAll(pid_t thread);
  void ReportAdvice(pid_t thread, PageRange pages);

  std::shared_ptr<FakeAgent> agent;
  bool locked = false;  // The agent takes this lock too.
  // These matter to a process that has no agent to report through.
  bool has_unreported_holes = false;
  bool has_unreported_advice = false;

 private:
  Scheduler& scheduler_;
  FakeMemory& memory_;
  unsigned rings_ = 0;
};

}  // namespace farheap::testing
