#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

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

}  // namespace farheap::bench
