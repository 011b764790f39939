#pragma once

// What /proc says of another process's threads.

#include <sys/types.h>

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "common/base/clock.h"
#include "common/base/units.h"

namespace farheap {

// The threads that are safe to stop, those first that a stop disturbs least.
std::vector<pid_t> ChooseThreadsToStop(pid_t pid);
// Whether one of its threads is an agent, of any job.
bool HasAgent(pid_t pid);
// The pages of each thread's control block, which has its id, its robust list and its rseq area.
std::vector<PageRange> FindThreadBlocks(pid_t pid);

// Finds out when every madvise that a process's threads were making at one moment has returned. The kernel
// sends a remove event before it drops the pages, and says nothing after.
class AdviceWatch {
 public:
  // The process has at most this many pages to drop.
  AdviceWatch(pid_t pid, PageCount resident);

  bool Over();

 private:
  pid_t pid_;
  // For each thread that may still be in the call, the processor time by which it has surely left it.
  std::map<pid_t, Duration> threads_;
};

}  // namespace farheap
