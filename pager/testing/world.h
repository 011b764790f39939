#pragma once

#include "pager/policy/prefetcher.h"
#include "pager/testing/fake_process.h"

namespace farheap::testing {

// One run of the fuzzer: a job on a kernel, a store and a schedule that the seed decides.
class World {
 public:
  explicit World(uint64_t seed);

  // Runs up to that many steps, then ends the job and checks that nothing is left. Returns how many were run.
  uint64_t Run(uint64_t steps);

  // For the processes.
  bool HasRoomForProcess() const;
  FakeProcess& Add(std::shared_ptr<FakeMemory> memory) {
    return processes_.emplace_back(*this, std::move(memory));
  }

  Scheduler scheduler;
  const Quirks quirks;
  const bool follows_forks;
  const bool has_no_preload;
  const bool makes_raw_calls;
  const uint64_t odds_of_call;  // A step is a call, rather than a run of reads or writes.
  Prefetcher prefetcher;
  FakeJob job;
  uint64_t last_value = 0;
  bool pager_running = false;

 private:
  // False once the pager has stopped the job.
  bool Step();
  bool PagerHasWork();
  bool RunPager();
  void MakeTrouble();

  std::list<FakeProcess> processes_;
  std::vector<FakeMemory*> memories_;
  const uint64_t odds_of_pager_ = 2 + scheduler.Below(12);  // It runs although a thread could.
  Time pager_wakes_at_;
  Time trouble_ends_at_;
};

}  // namespace farheap::testing
