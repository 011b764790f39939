#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "fabric/session/admin.h"
#include "host/client/message.h"
#include "host/jobs/job_discovery.h"
#include "host/jobs/report.h"

namespace farheap {

// One row for each job and each mount.
std::string OverviewText(std::span<const JobInfo> jobs);

// All about one job or mount.
std::string DetailText(const Report& report);

// What other budgets would do for a job: one sentence, and a table from its miss curve if it has missed.
std::string SizingAdvice(const Report& job);

std::string_view ServerState(const fabric::ServerStatus& status);
std::string ServerText(const std::string& url, const fabric::ServerStatus& status);
std::string ServerJson(const std::string& url, const fabric::ServerStatus& status);

// "3 up", or "2 up, 1 lost, 512 pages degraded".
std::string HealthText(const Report& report);

// "p50 12 us, p90 ...", or "-" before the first miss.
std::string LatencyText(const Report& job);
std::string_view KindText(const Report& report);
// The last part of its path.
std::string CgroupText(const Report& job);
std::string OutsideText(const Report& job);
// Empty for a fixed budget.
std::string BudgetModeText(const Report& job);
// What follows the list of jobs: the pools, and the RAM that is saved.
std::string HostText(std::span<const JobInfo> jobs, std::span<const HostMessage> pools);
std::string PoolsJson(std::span<const HostMessage> pools);
std::string UsageText(const Report& mount);

// "42%", or "-" if `whole` is zero.
std::string PercentText(uint64_t part, uint64_t whole);

// "42 s", "3m05s".
std::string UptimeText(uint64_t seconds);

}  // namespace farheap
