#pragma once

#include "pager/core/engine.h"
#include "pager/testing/fake_memory.h"

namespace farheap::testing {

// Does for one process what the pager's finder does. The program runs while it looks, and before it reports.
class FakeFinder {
 public:
  FakeFinder(Scheduler& scheduler, FakeMemory& memory) : scheduler_(scheduler), memory_(memory) {}

  // The finder's thread.
  [[noreturn]] void Run(pid_t last_thread);
  bool has_report() const { return has_report_; }
  // Does the event loop's part. `space` is null while the process has no agent.
  void Report(Engine& engine, AddressSpace* space);

 private:
  void ReadMappings();

  Scheduler& scheduler_;
  FakeMemory& memory_;
  std::vector<FoundArea> found_;
  std::vector<pid_t> advising_;
  uint64_t removals_ = 0;  // As the event loop last said.
  uint64_t removals_over_ = 0;
  bool has_report_ = false;
};

}  // namespace farheap::testing
