#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "cli/bench/arguments.h"
#include "client/settings.h"
#include "common/base/clock.h"
#include "common/base/result.h"

namespace farheap::bench {

inline constexpr std::array<double, 4> kPercentiles = {50, 90, 99, 99.9};

// One row of `farheap bench`.
struct Figures {
  double pages_per_second = 0;
  double stalled_share = 0;                           // Of accesses, those that found their page absent.
  std::array<double, kPercentiles.size()> wait_us{};  // How long those waited.
};

// Sorts `waits`, which must not be empty.
std::array<double, kPercentiles.size()> Percentiles(std::span<Duration> waits);

// What a measuring process prints.
std::string Serialize(const Figures& figures);
// Runs such a process, which reports its own failure on stderr.
Result<Figures> FiguresFrom(std::vector<std::string> command);

// Runs a pattern in this process, which is meant to be under `farheap run`. After the fill, it takes about
// `duration`: a third each to warm up, to measure throughput, and to time single misses.
Result<Figures> MeasurePaged(const Workload& workload, Duration duration);

struct TransportFigures {
  Figures single;  // One random page at a time, as a miss reads.
  Figures run;     // The longest run of neighbours at a time, as a prefetch reads.
};

// Stores `bytes` on the servers and reads them back for about `duration`, checksums included, with no paging.
Result<TransportFigures> MeasureTransport(const StoreSettings& settings, size_t bytes, Duration duration);

}  // namespace farheap::bench
