#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "cli/status/report.h"
#include "common/base/clock.h"
#include "fabric/discovery/etcd_settings.h"
#include "fabric/url.h"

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

Result<pid_t> ParsePid(std::string_view text);

// What `status` and `top` look at: one process's job, some servers, or with neither this whole host.
struct Target {
  // From no word, a PID or some URLs.
  static Result<Target> Parse(std::span<const std::string> words, const fabric::EtcdSettings& etcd);

  bool is_cluster() const { return servers.size() > 1 || !etcd.url.empty(); }
  bool has_servers() const { return is_cluster() || !servers.empty(); }

  std::optional<pid_t> pid;
  std::vector<fabric::Url> servers;
  fabric::EtcdSettings etcd;
};

}  // namespace farheap
