#pragma once

#include "pager/policy/prefetcher.h"
#include "pager/testing/fake_hits.h"
#include "pager/testing/fake_job.h"
#include "pager/testing/fake_process.h"

namespace farheap::testing {

// A way in which a job can be run.
struct Mode {
  const char* name;
  bool can_move;
  bool follows_forks;
  bool has_preload;
  bool finds;  // The pager may trace the program, which may therefore make calls that no preload sees.
  bool traceable = true;
};

// Consecutive seeds take these in turn.
inline constexpr std::array<Mode, 7> kModes = {{
    {"static", true, true, false, true},
    {"root", true, true, true, true},
    {"host-service", true, true, true, false},
    {"static", true, true, false, true},
    {"user", true, false, true, false},
    {"root-6.1", false, true, true, false},
    {"user-6.1", false, false, true, false},
}};

// A debugger keeps the pager from holding callers, so it may lose pages. It still must not give a wrong byte.
inline constexpr Mode kDebuggedMode = {"debugged", true, true, false, true, false};

// One run of the fuzzer: a job on a kernel, a store and a schedule that the seed decides.
class World {
 public:
  // With no `only_calls`, the seed chooses them.
  World(uint64_t seed, const Mode& mode, const std::vector<Call>& only_calls);

  // Runs up to that many steps, then ends the job and checks that nothing is left. Returns how many were run.
  uint64_t Run(uint64_t steps);

  // For the processes.
  bool HasRoomForProcess() const;
  FakeProcess& Add(std::shared_ptr<FakeMemory> memory) {
    return processes_.emplace_back(*this, std::move(memory));
  }
  // No thread starts a step meanwhile.
  bool resting() const { return resting_; }
  // False in the cases that docs/internals/fuzzer.md lists as not covered.
  bool MayGuardUnseen(FakeMemory& memory, PageNumber number) const;
  bool MayRefuseUnmap(FakeMemory& memory, PageRange pages) const;
  bool HasVacatedUnmarkedPage(FakeMemory& memory, PageRange pages) const;
  bool MayHaveOpenBatch(const FakeMemory& memory) const;
  // A thread has just written to a page that it shared.
  void CheckCopyIsCharged(FakeMemory& memory, PageNumber number);

  Scheduler scheduler;
  const Mode mode;
  const Quirks quirks;
  const std::vector<Call> calls;
  const uint64_t odds_of_call;  // A step is a call, rather than a run of reads or writes.
  Prefetcher prefetcher;
  FakeJob job;

 private:
  // False once the pager has stopped the job.
  bool Step();
  bool PagerHasWork();
  bool RunPager();
  void MakeTrouble();
  void ActAsStallController();
  // Stops the program until the pager has caught up, and checks the result.
  bool Rest();
  void CheckFarPages(FakeMemory& memory);
  void CheckStrayMarkers(FakeMemory& memory) const;
  // How many frames the kernel has given to pages that could be evicted.
  PageCount CountEvictableFrames();

  std::list<FakeProcess> processes_;
  std::vector<FakeMemory*> memories_;
  const uint64_t odds_of_pager_ = 2 + scheduler.Below(12);  // It runs although a thread could.
  FakeHits hits_{scheduler, std::chrono::microseconds(10)};
  Time pager_wakes_at_;
  Time trouble_ends_at_;
  bool pager_running_ = false;
  bool resting_ = false;
};

}  // namespace farheap::testing
