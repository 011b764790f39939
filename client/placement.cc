#include "client/placement.h"

#include <algorithm>
#include <numeric>

namespace farheap::client {

std::vector<size_t> Placement::Choose(std::span<const uint64_t> free_bytes, size_t count) {
  // Servers report these figures, so one of them must not be able to overflow the sum.
  constexpr uint64_t kMostBytes = uint64_t{1} << 46;
  std::vector<uint64_t> weights(free_bytes.begin(), free_bytes.end());
  for (uint64_t& weight : weights) weight = std::min(weight, kMostBytes);
  uint64_t total = std::accumulate(weights.begin(), weights.end(), uint64_t{0});

  const auto draw = [&] {
    uint64_t point = random_() % total;
    size_t index = 0;
    while (point >= weights[index]) point -= weights[index++];
    return index;
  };
  std::vector<size_t> chosen;
  while (chosen.size() < count && total > 0) {
    const size_t first = draw();
    const size_t second = draw();
    chosen.push_back(weights[second] > weights[first] ? second : first);
    total -= weights[chosen.back()];
    weights[chosen.back()] = 0;
  }
  return chosen;
}

}  // namespace farheap::client
