#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/os/cgroup_tree.h"
#include "common/os/fd.h"
#include "host/jobs/report.h"

namespace farheap {

// Long enough for a pager on an overloaded host.
inline constexpr Duration kReplyTimeout = std::chrono::seconds(5);

// A job or a mount that has answered.
struct JobInfo {
  std::string socket;
  uid_t uid = 0;                // Who listens there, as the kernel reports it.
  pid_t listener = 0;           // Zero if it is outside this PID namespace.
  Report report;                // With the pids of this PID namespace, if the job is inside that.
  std::shared_ptr<Fd> network;  // Its network namespace, unless that is this one.
};

// The jobs and mounts that this user may see. Only root can reach those in other network namespaces.
struct JobDiscovery {
  // Asks many at once, so that those that are stopped cost one `timeout` between them.
  static JobDiscovery Run(Duration timeout);

  std::vector<JobInfo> jobs;  // By pid.
  size_t silent = 0;
};

// The job or mount to which process `pid`, or else its nearest ancestor, belongs.
Result<JobInfo> FindJob(pid_t pid, Duration timeout);

// The pid of the job that has this very process.
std::optional<pid_t> FindJobThatLists(pid_t pid);
// The job that takes this cgroup, or one above or below it.
std::optional<Report> FindJobOfCgroup(const CgroupTree& cgroup);

// Sends a request that changes a job.
Result<Report> AskJob(const JobInfo& job, std::string_view request);

}  // namespace farheap
