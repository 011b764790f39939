#pragma once

#include <string>
#include <vector>

#include "common/net/metrics_endpoint.h"
#include "common/text/json.h"
#include "pager/core/statistics.h"
#include "pager/policy/budget_history.h"

namespace farheap {

// The parts of a job's report that only a living pager knows.
struct JobDetails {
  std::vector<std::string> command;
  std::vector<pid_t> pids;  // Those that have an agent.
  std::vector<pid_t> all_pids;
  std::vector<ServerReport> servers;
  std::vector<BudgetHistory::Point> budgets;
  std::string cgroup;
  std::string scope;
};

// The object of --stats and of `farheap status --json PID`.
Json JobJson(const Statistics& statistics, const JobDetails& details);
void WriteJobMetrics(const Statistics& statistics, const JobDetails& details, MetricsText& metrics);

}  // namespace farheap
