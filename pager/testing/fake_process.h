#pragma once

#include "pager/testing/fake_job.h"

namespace farheap::testing {

class World;

// A program that does at random what programs can, through the same steps as the preload takes. It checks
// each page that it reads against a shadow copy.
class FakeProcess {
 public:
  FakeProcess(World& world, std::shared_ptr<FakeMemory> memory);

  FakeMemory& memory() const { return *memory_; }
  FakeAgent* agent() const { return agent_.get(); }
  bool alive() const { return alive_; }
  // Makes some mappings, attaches, and starts the threads.
  void StartFirst();
  // With `leaves_child`, a vfork child goes on reading the memory for a while.
  void Kill(bool leaves_child);
  // Does what the daemon does when an agent calls or goes. True if there was anything to do.
  bool ServeAgentCalls();
  bool NeedsPager() const {
    return wants_agent_ || has_found_ || (agent_ && (agent_->wakes_pager || (agent_->gone && !detached_)));
  }
  // When the thread that has waited longest began its step.
  Time oldest_step() const;

 private:
  class Lock;

  void FindMappings();
  void StartThreads();
  void Step(pid_t thread);
  void Attach(pid_t thread, bool forked);
  void TrackAll(pid_t thread);
  void ReportAdvice(pid_t thread);
  void Ask(pid_t thread, RequestKind kind, PageRange pages = {});
  void CatchUp(pid_t thread);
  bool Claim(PageRange pages);
  void Unclaim(PageRange pages);
  PageRange RandomRange(PageCount longest);
  uint64_t& Expected(PageNumber number) { return shadow_[(number - FakeMemory::kFirstPage).value()]; }
  void ExpectZeros(PageRange pages);
  bool HasAgent() const { return agent_ && !agent_->gone; }

  void Access(pid_t thread, PageNumber number, bool write);
  void CheckCopyIsCharged(PageNumber number);
  void AccessAll(pid_t thread, PageRange pages, bool write);
  void Unmap(pid_t thread, PageRange pages);
  void Move(pid_t thread, PageRange from);
  void Grow(pid_t thread, PageRange pages);
  void Protect(PageRange pages, bool read_only);
  void Pin(pid_t thread, PageRange pages);
  void Advise(pid_t thread, PageRange pages);
  void Request(pid_t thread, PageRange pages);
  void Fork(pid_t thread);

  World& world_;
  Scheduler& scheduler_;
  std::shared_ptr<FakeMemory> memory_;
  std::shared_ptr<FakeAgent> agent_;
  std::vector<uint64_t> shadow_;
  std::vector<bool> claimed_;  // Threads keep to different pages, as a correct program's do.
  std::map<pid_t, Time> step_began_;
  std::optional<SpaceId> parent_;
  std::vector<FoundMapping> found_;
  uint64_t removals_ = 0;
  bool has_found_ = false;
  bool never_locked_ = false;
  bool alive_ = true;
  bool orphaned_ = false;
  bool locked_ = false;
  bool in_call_ = false;
  bool wants_agent_ = false;
  bool forked_ = false;
  bool detached_ = false;
  bool has_unreported_holes_ = false;
  bool has_unreported_advice_ = false;
  unsigned rings_ = 0;
};

}  // namespace farheap::testing
