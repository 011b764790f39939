#pragma once

#include "common/clock.h"
#include "common/result.h"
#include "tools/bench/arguments.h"
#include "tools/bench/figures.h"

namespace farheap::bench {

// Runs a pattern in this process, which is meant to be under `farheap run`. After the fill, it takes about
// `duration`: a third each to warm up, to measure throughput, and to time single misses.
Result<Figures> MeasurePaged(const Workload& workload, Duration duration);

}  // namespace farheap::bench
