#pragma once

#include <cstdint>

#include "common/base/clock.h"
#include "common/base/units.h"

namespace farheap {

// What a job did during one short period.
struct PagingPeriod {
  Duration length{};
  Duration stalled{};           // Summed over its threads, but without its snapshots.
  Duration stalled_in_scans{};  // A part of that.
  uint64_t misses = 0;
  bool worked = false;  // It did not sleep.
  PageCount reclaimed;  // On the controller's orders.
  // At the end:
  PageCount spare;  // What is local above the job's minimum.
  PageCount cold;   // What is known to be cold.

  double stalled_share() const { return std::chrono::duration<double>(stalled) / length; }
};

// An order to evict pages although there is room for them.
struct ReclaimOrder {
  enum class Kind : uint8_t {
    kCold,   // Only pages that are known to be cold.
    kTrial,  // Pages that may come back, which then shows what is in use.
    kAny,    // The job sleeps, so nothing can be learnt.
  };

  Kind kind = Kind::kCold;
  PageCount pages;
};

// Takes memory from a job while faults hold it up for less than a given share of the time. The job gets back
// each page that it misses, so it stalls only for what the controller has taken.
//
// The controller sets two paces: one for pages that are known to be cold, and a slower one for trials. It
// goes at the whole pace while nothing stalls, and slows to a stop as the stalls near the limit. A pace grows
// while it is in use and the stalls stay well under the limit.
class StallController {
 public:
  struct Decision {
    ReclaimOrder reclaim;
    bool refill = false;  // Pages should come back in bulk.
  };

  explicit StallController(double most_stalled) : limit_(most_stalled) {}

  Decision Update(const PagingPeriod& period);
  // Whether it would take more from a job that sleeps.
  bool TakesWhileAsleep() const;

 private:
  void CountStalls(const PagingPeriod& period, double seconds);
  void AdjustPaces(const PagingPeriod& period, double seconds);
  ReclaimOrder Choose(const PagingPeriod& period, double seconds);
  double aim() const;
  // The part of the aim that the stalls have left unused lately.
  double slack() const { return 1 - recent_share_ / aim(); }

  const double limit_;
  double recent_share_ = 0;
  double recent_share_without_scans_ = 0;
  double miss_seconds_ = 1e-4;  // What a miss has cost lately.
  double credit_ = 0;           // Seconds of unused allowance. Negative while it is overdrawn.
  double cold_pace_ = 0;        // Both in pages a second.
  double trial_pace_ = 0;
  double asleep_seconds_ = 0;
  double pause_seconds_ = 10;  // A shorter sleep is part of the job's work.
  double unproven_pages_ = 0;  // Taken while the job slept.
  ReclaimOrder last_;
  bool refilling_ = false;
};

}  // namespace farheap
