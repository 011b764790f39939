#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/clock.h"
#include "common/base/result.h"

namespace farheap {

// A whole number in decimal, from `least` to `most`.
Result<uint64_t> ParseCount(std::string_view text, uint64_t least = 0, uint64_t most = UINT64_MAX);

// "30", "0.5" or "30s", from zero to a year.
Result<Duration> ParseSeconds(std::string_view text);

// `value` with `decimals` digits after the point.
std::string FormatFixed(double value, int decimals);

// "950", "12.3k", "4.56M".
std::string FormatCount(double count);

// "800 ns", "12.3 us", "4.56 s", "3m05s", "2h10m".
std::string FormatDuration(Duration duration);

}  // namespace farheap
