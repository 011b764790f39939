#pragma once

// The pager inherits the limits of the job's first process, but works for all of them.

#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/base/result.h"

namespace farheap {

// Lifts this process's limits as far as it is allowed to.
void RaiseLimits();

// Fails if a limit leaves no way to page. Otherwise returns a warning for each that may stop the job later.
// `maps_far_memory` says that the servers' memory counts as this process's address space.
Result<std::vector<std::string>> CheckLimits(bool maps_far_memory);

std::optional<Duration> CpuTimeLimit();

// How large the store's buffers should be. Larger ones allow longer fetches, and more at once.
size_t BufferBytesFor(uint64_t budget_bytes);

}  // namespace farheap
