#pragma once

#include <functional>

#include "common/os/worker.h"
#include "pager/core/statistics.h"
#include "pager/linux/proc/outside_memory.h"

namespace farheap {

// Keeps the figures that come from the kernel up to date, with a hundredth of a core at most. It warns once
// when `outside_bytes` exceeds the budget.
class OutsideMeter {
 public:
  OutsideMeter(Statistics& statistics, std::shared_ptr<TaskQueue> tasks, std::string host)
      : statistics_(statistics), tasks_(std::move(tasks)), host_(std::move(host)) {}

  // Starts a measurement on another thread, if the processes have changed and one is due.
  void Update(const std::vector<ProcessStat>& processes, const std::function<std::set<pid_t>()>& paged,
              Time now);

  // The user has been told already that a process is not paged.
  void NoteUnpagedWarning() { knows_of_unpaged_ = true; }

 private:
  void Finish(const JobMemory& memory, uint64_t local_before, Duration took);

  Statistics& statistics_;
  std::shared_ptr<TaskQueue> tasks_;
  const std::string host_;
  Time next_at_ = Clock::now() + std::chrono::milliseconds(200);
  Time within_budget_at_ = Clock::now();  // When `outside_bytes` was last found to be at most the budget.
  uint64_t measured_state_ = 0;
  // These three are from the last measurement.
  std::pair<pid_t, pid_t> largest_;  // Of all processes, and of those that are not paged.
  bool is_over_ = false;
  bool was_sure_ = false;
  bool warned_ = false;
  bool knows_of_unpaged_ = false;
};

}  // namespace farheap
