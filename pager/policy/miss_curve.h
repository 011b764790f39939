#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace farheap {

// Estimates, from how long evicted pages stayed away, the misses that a larger budget would have had.
class MissCurve {
 public:
  struct Point {
    uint64_t budget_pages = 0;
    uint64_t misses = 0;
  };
  // By rising budget. The first point is the present budget and the misses counted under it.
  using Points = std::array<Point, 16>;

  // A page is back after `absence` other evictions: for a fault if `missed`, or else ahead of one.
  void Record(uint32_t absence, bool missed);
  Points Estimate(size_t budget_pages, uint64_t evictions) const;

 private:
  struct Bin {
    uint64_t returns = 0;
    uint64_t misses = 0;
  };
  std::array<Bin, 240> bins_{};  // Eight for each doubling of the absence.
};

}  // namespace farheap
