#pragma once

#include <cstdint>

#include "common/base/clock.h"

namespace farheap {

// What a job did during one short period.
struct PagingPeriod {
  Duration length{};
  Duration stalled{};  // Summed over its threads.
  uint64_t evicted_bytes = 0;
  uint64_t local_bytes = 0;  // At the end.

  double stalled_share() const { return std::chrono::duration<double>(stalled) / length; }
};

// Finds the smallest budget under which faults hold a job up for less than a given share of the time.
//
// Above that share, the budget grows by about as much as was evicted, so it follows the demand and does not
// overshoot. It shrinks slowly, and only while the job's stalls so far are within their allowance. So after a
// burst it stays where the burst left it, until the time that the burst lost has been earned back.
class StallController {
 public:
  StallController(double most_stalled, uint64_t budget_bytes)
      : target_(most_stalled), budget_(static_cast<double>(budget_bytes)) {}

  // Returns the next budget, which is from `least` to `most`.
  uint64_t Update(const PagingPeriod& period, uint64_t least, uint64_t most);

 private:
  const double target_;
  double budget_;
  double recent_share_ = 0;
  double speed_ = 1;   // The part of its full speed at which it shrinks. Growth lowers it for a while.
  double credit_ = 0;  // Seconds of unused allowance. Negative while it is overdrawn.
};

}  // namespace farheap
