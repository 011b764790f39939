#pragma once

#include "cli/bench/arguments.h"
#include "cli/bench/figures.h"
#include "common/base/clock.h"
#include "common/base/result.h"

namespace farheap::bench {

// Runs a pattern in this process, which is meant to be under `farheap run`. After the fill, it takes about
// `duration`: a third each to warm up, to measure throughput, and to time single misses.
Result<Figures> MeasurePaged(const Workload& workload, Duration duration);

}  // namespace farheap::bench
