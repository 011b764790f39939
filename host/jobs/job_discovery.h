#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "host/jobs/report.h"

namespace farheap {

// Long enough for a pager on an overloaded host.
inline constexpr Duration kReplyTimeout = std::chrono::seconds(5);

// A job or a mount that has answered.
struct JobInfo {
  std::string socket;
  uid_t uid = 0;       // Who listens there, as the kernel reports it.
  pid_t listener = 0;  // Zero if it is outside this PID namespace.
  Report report;
};

// The jobs and mounts in this network namespace that this user may see.
struct JobDiscovery {
  // Asks many at once, so that those that are stopped cost one `timeout` between them.
  static JobDiscovery Run(Duration timeout);

  std::vector<JobInfo> jobs;  // By pid.
  size_t silent = 0;
};

// The job or mount to which process `pid`, or else its nearest ancestor, belongs. As root, this follows
// the process into its network namespace, and the caller stays there.
Result<JobInfo> FindJob(pid_t pid, Duration timeout);

// The pid of the job that has this very process.
std::optional<pid_t> FindJobThatLists(pid_t pid);
// Sends a request that changes a job.
Result<Report> AskJob(const JobInfo& job, std::string_view request);

}  // namespace farheap
