#pragma once

#include <span>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "common/os/proc_files.h"
#include "common/os/proc_maps.h"
#include "pager/protocol/credentials.h"

namespace farheap {

// What a process has of a job in its address space.
struct JobTraces {
  JobTraces(const JobCredentials& job, std::span<const MapsLine> maps);

  uint64_t preload = 0;  // Where the job's preload is, if it has that.
  uint64_t marker = 0;   // Where the marker page is, if it or an ancestor has had an agent.
};

// The token of the address space of a child that has the job's marker, or zero. The pager's event loop must
// be running on another thread.
uint64_t ReadToken(pid_t pid, const JobCredentials& job);

// Gives a running process an agent, and returns once that has joined the job. The pager's event loop must be
// running on another thread. Returns how long one of the process's threads was stopped. After a failure the
// process is as it was.
Result<Duration> InjectAgent(pid_t pid, const JobCredentials& job);

}  // namespace farheap
