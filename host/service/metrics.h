#pragma once

#include <span>

#include "common/net/metrics_endpoint.h"
#include "host/client/message.h"
#include "host/jobs/job_discovery.h"

namespace farheap {

void WriteHostMetrics(std::span<const JobInfo> jobs, std::span<const HostMessage> pools,
                      MetricsText& metrics);

}  // namespace farheap
