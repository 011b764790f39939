#pragma once

#include <set>
#include <span>
#include <string>

#include "common/base/less.h"
#include "common/os/proc_files.h"
#include "pager/linux/proc/shared_memory.h"

namespace farheap {

// The resident memory of a job's processes, by the kernel's count. A page counts in equal parts for the
// processes that share it.
struct JobMemory {
  // Takes about 10 ms for each GiB that a process has resident. `paged` are those that have an agent.
  static JobMemory Measure(std::span<const ProcessStat> processes, const std::set<pid_t>& paged,
                           SharedMemory::Helper helper);
  // A relative is a process that this job does not page, and that an earlier fork connects with one that it
  // does. It keeps its copy of a page that leaves the job. Returns the most that relatives can be holding.
  static uint64_t MeasureRelatives(std::span<const ProcessStat> processes, const std::set<pid_t>& paged);

  // What is outside the budget, given that `local_bytes` are inside.
  uint64_t Outside(uint64_t local_bytes) const { return shared + Less(paged + unpaged, local_bytes); }
  // Says what that is, largest part first.
  std::string DescribeOutside(uint64_t local_bytes) const;
  uint64_t Unregistered(uint64_t local_bytes) const { return Less(paged, local_bytes); }

  uint64_t shared = 0;
  uint64_t paged = 0;    // Private memory of processes that have an agent.
  uint64_t unpaged = 0;  // Private memory of the others.
  pid_t largest = 0;     // The process that has the most private memory.
  ProcessStat largest_unpaged;
};

}  // namespace farheap
