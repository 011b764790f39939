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
  // By falling budget. Those for which there is no estimate are zero.
  using SmallerPoints = std::array<Point, 9>;

  void Left();
  // A page is back after `absence` other evictions: for a fault if `missed`, or else ahead of one.
  void Returned(uint32_t absence, bool missed);
  // A scan or a snapshot has waited for a page.
  void PassMissed() { ++pass_misses_; }
  Points Estimate(size_t budget_pages) const;

 private:
  struct Bin {
    uint64_t returns = 0;
    uint64_t misses = 0;
  };

  double MissesWith(double budget, double extra) const;

  std::array<Bin, 240> bins_{};  // Eight for each doubling of the absence.
  uint64_t evictions_ = 0;
  uint64_t pass_misses_ = 0;
  // A far page that is freed still counts as away, and one that a fork shares may return twice.
  int64_t away_ = 0;
  int64_t most_away_ = 0;
};

}  // namespace farheap
