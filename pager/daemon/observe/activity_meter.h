#pragma once

#include <ctime>
#include <map>

#include "pager/core/state/address_space.h"
#include "pager/linux/proc/process_scan.h"

namespace farheap {

// Tells whether a job works or sleeps, from the processor time of its processes.
class ActivityMeter {
 public:
  // For the period since the last call, in which the agents were to evict this many pages.
  bool Worked(const AddressSpaces& spaces, Duration length, PageCount evicted) {
    std::map<pid_t, Duration> times;
    Duration spent{};
    for (const AddressSpace* space : spaces.all()) {
      clockid_t clock{};
      if (space->agent() == nullptr || clock_getcpuclockid(space->pid(), &clock) != 0) continue;
      const Duration time = times[space->pid()] = CpuTime(clock);
      spent += std::max(time - times_[space->pid()], Duration());
    }
    times_ = std::move(times);
    // An agent's time counts as its process's, and must not pass for work.
    return spent - kAgentsTimeForAPage * static_cast<Duration::rep>(evicted.value()) > length / kLeastShare;
  }

 private:
  // Of one core. The timers of a service without clients take less.
  static constexpr int kLeastShare = 100;
  static constexpr Duration kAgentsTimeForAPage = std::chrono::microseconds(10);

  std::map<pid_t, Duration> times_;
};

}  // namespace farheap
