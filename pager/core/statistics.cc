#include "pager/core/statistics.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace farheap {

namespace {

size_t BinOf(uint64_t nanoseconds) {
  const uint64_t shift = std::max<uint64_t>(std::bit_width(nanoseconds), 4) - 4;
  return shift * 8 + (nanoseconds >> shift);
}

}  // namespace

uint64_t LatencyHistogram::CountBelow(uint64_t bound) const {
  return std::accumulate(bins_.data(), &bins_[BinOf(bound)], uint64_t{0});
}

void LatencyHistogram::Record(uint64_t nanoseconds) {
  ++bins_[BinOf(nanoseconds)];
  sum_ += nanoseconds;
  ++count_;
  max_ = std::max(max_, nanoseconds);
}

uint64_t LatencyHistogram::Quantile(double share) const {
  uint64_t seen = 0;
  for (uint64_t bin = 0; bin < bins_.size(); ++bin) {
    seen += bins_[bin];
    if (static_cast<double>(seen) < share * static_cast<double>(count_)) continue;
    const uint64_t shift = std::max<uint64_t>(bin / 8, 1) - 1;
    return std::min(max_, ((bin - shift * 8 + 1) << shift) - 1);
  }
  return max_;
}

}  // namespace farheap
