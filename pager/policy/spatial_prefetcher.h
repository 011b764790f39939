#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pager/policy/success_rate.h"

namespace farheap {

// Learns which neighbours of a lone miss are missed soon after it: those that were used with this very page
// before, and those that tend to follow any page, such as the rest of an object that straddles two. A
// fetched neighbour cannot miss, so some misses fetch none and are watched instead.
class SpatialPrefetcher {
 public:
  static constexpr int64_t kReach = 15;
  // Bit kReach + n stands for the page n beyond a miss.
  using Offsets = uint32_t;

  struct Prediction {
    Offsets fetch = 0;
    float chance = 0;  // That any one of them is used.
    bool watched = false;
    Offsets expected = 0;  // If watched: the neighbours that were used with the page before.
  };

  static constexpr Offsets Bit(int64_t offset) { return Offsets{1} << (kReach + offset); }

  void SetCapacity(size_t budget_pages);
  Prediction Advise(uint64_t page);
  // The page `offset` beyond an earlier miss, which was given `advice`, has missed too.
  void Followed(uint64_t page, const Prediction& prediction, int64_t offset);

 private:
  Offsets CommonFollowers() const;

  // By page number, folded. Nothing is allocated until two neighbours miss together.
  std::vector<Offsets> companions_;
  size_t table_size_ = 0;
  SuccessRate companion_returns_{0.5};
  std::array<SuccessRate, 2 * kReach + 1> follows_{};
  uint64_t misses_ = 0;
};

}  // namespace farheap
