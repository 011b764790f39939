#pragma once

#include <span>

#include "cli/status/job_discovery.h"
#include "common/net/metrics_endpoint.h"
#include "pager/host/message.h"

namespace farheap {

void WriteHostMetrics(std::span<const JobInfo> jobs, std::span<const HostMessage> pools,
                      MetricsText& metrics);

}  // namespace farheap
