#pragma once

#include <span>
#include <string>

#include "host/jobs/job_discovery.h"

namespace farheap {

int FetchCommand(std::span<const std::string> args);

// Stops the job's evictions, and returns once all its pages are local. An interrupt lets it evict again.
Status FetchAllPages(const JobInfo& job);

}  // namespace farheap
