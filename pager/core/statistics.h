#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>

#include "client/store.h"
#include "common/base/clock.h"
#include "pager/policy/miss_curve.h"
#include "pager/policy/page_use.h"
#include "pager/protocol/channel.h"
#include "pager/protocol/text_buffer.h"

namespace farheap {

// Counts durations to within an eighth.
class LatencyHistogram {
 public:
  void Record(uint64_t nanoseconds);
  // The least bound that `share` of the durations stay within.
  uint64_t Quantile(double share) const;
  // How many were shorter than `bound`, which is a power of two.
  uint64_t CountBelow(uint64_t bound) const;
  uint64_t count() const { return count_; }
  uint64_t sum() const { return sum_; }
  uint64_t max() const { return max_; }

 private:
  std::array<uint64_t, 512> bins_{};
  uint64_t count_ = 0;
  uint64_t sum_ = 0;
  uint64_t max_ = 0;
};

enum class BudgetMode : uint8_t { kFixed, kAuto, kStall, kPool };

// What one kind of pass over cold memory has cost. It is a part of the job's figures.
struct PassCosts {
  uint64_t misses = 0;
  uint64_t stall_ns = 0;
};

// A job's figures. They hold no pointer, so the supervisor can still read them when the pager has died.
struct Statistics : JobCounts {
  uint64_t demand_misses = 0;
  uint64_t late_prefetches = 0;
  uint64_t first_touches = 0;
  uint64_t write_faults = 0;
  uint64_t stall_ns = 0;
  uint64_t attach_stop_ns = 0;
  uint64_t pages_reclaimed = 0;
  uint64_t pages_refilled = 0;
  uint64_t found_shared_pages_evicted = 0;
  PassCosts scans;
  PassCosts snapshots;
  LatencyHistogram miss_latency;

  // These are brought up to date only when somebody asks.
  uint64_t prefetch_used = 0;
  uint64_t unevictable_bytes = 0;
  uint64_t uncharged_bytes = 0;
  bool has_uncounted_memory = false;  // Some waits to be registered or scanned, and is in no figure yet.
  uint64_t outside_bytes = 0;
  uint64_t saved_bytes = 0;
  double misses_saved_by_a_page = 0;
  uint64_t pager_peak_rss_bytes = 0;
  StoreCounters store;
  MissCurve::Points miss_curve{};
  MissCurve::SmallerPoints smaller_miss_curve{};

  // By the kernel's count, when it was last asked:
  uint64_t pager_bytes = 0;
  uint64_t most_uncharged_bytes = UINT64_MAX;
  uint64_t relatives_bytes = UINT64_MAX;  // See JobMemory.

  pid_t command_pid = 0;
  pid_t pager_pid = 0;
  BudgetMode budget_mode = BudgetMode::kFixed;
  HitSource hit_source = HitSource::kMisses;
  TextBuffer<64> pool;
  bool all_local = false;  // `farheap fetch` has stopped eviction.
  Time started_at;
};

}  // namespace farheap
