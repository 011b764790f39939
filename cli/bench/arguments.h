#pragma once

#include <cstddef>
#include <string_view>

#include "cli/bench/pattern.h"
#include "common/base/result.h"

namespace farheap::bench {

// What every benchmark program is told first.
struct Workload {
  Pattern pattern;
  size_t bytes = 0;
};

Result<Workload> ParseWorkload(std::string_view pattern, std::string_view size);
// A size that the patterns can visit.
Result<size_t> ParseArraySize(std::string_view text);

// Prints the microseconds that an access took, or the error, and returns the exit status.
int Report(const Result<double>& microseconds);

}  // namespace farheap::bench
