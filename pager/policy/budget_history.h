#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "common/base/page.h"
#include "pager/policy/stall_controller.h"

namespace farheap {

// How much a job stalled at each budget that it has had. Where the pager sees no hits, this is all that is
// known of smaller budgets.
class BudgetHistory {
 public:
  struct Point {
    uint64_t budget_bytes = 0;  // The largest of those that it stands for.
    Duration time{};
    Duration stalled{};
  };

  void Add(uint64_t budget_bytes, const PagingPeriod& period) {
    Point& point = points_[static_cast<size_t>(kPointsPerDoubling *
                                               std::log2(static_cast<double>(budget_bytes) / kMiB + 1))];
    point = {std::max(point.budget_bytes, budget_bytes), point.time + period.length,
             point.stalled + period.stalled};
  }

  // By rising budget. A budget that lasted less than a second is left out.
  std::vector<Point> Points() const {
    std::vector<Point> points;
    for (const Point& point : points_) {
      if (point.time >= std::chrono::seconds(1)) points.push_back(point);
    }
    return points;
  }

 private:
  static constexpr int kPointsPerDoubling = 3;

  std::array<Point, size_t{45} * kPointsPerDoubling> points_{};
};

}  // namespace farheap
