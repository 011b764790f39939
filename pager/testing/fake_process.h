#pragma once

#include "pager/testing/fake_finder.h"
#include "pager/testing/fake_preload.h"
#include "pager/testing/fake_program.h"

namespace farheap::testing {

class World;

// The life of one process of the job: its start, its threads, its agent and its end.
class FakeProcess {
 public:
  FakeProcess(World& world, std::shared_ptr<FakeMemory> memory);

  FakeMemory& memory() const { return *memory_; }
  FakePreload& preload() { return preload_; }
  FakeAgent* agent() const { return preload_.agent.get(); }
  bool alive() const { return alive_; }
  bool orphaned() const { return orphaned_; }

  // Makes some mappings, attaches, and starts the threads.
  void StartFirst();
  // `raw` says that libc does not see the fork.
  void Fork(pid_t thread, bool raw);
  // Returns once the process has a new agent.
  void Attach(pid_t thread, bool forked);
  // With `leaves_child`, a vfork child goes on reading the memory for a while.
  void Kill(bool leaves_child);

  // Does what the daemon does when an agent calls or goes, or the finder reports. True if there was anything
  // to do.
  bool Serve();
  bool NeedsPager() const;
  // When the thread that has waited longest began its step. Nothing if none is in a step.
  std::optional<Time> oldest_step() const;

 private:
  void StartChild(bool raw);
  void StartThreads();
  void Admit();

  World& world_;
  Scheduler& scheduler_;
  std::shared_ptr<FakeMemory> memory_;
  FakePreload preload_;
  FakeFinder finder_;
  FakeProgram program_;
  std::map<pid_t, Time> step_began_;
  std::optional<SpaceId> parent_;
  bool alive_ = true;
  bool orphaned_ = false;
  bool wants_agent_ = false;
  bool forked_ = false;
  bool detached_ = false;
};

}  // namespace farheap::testing
