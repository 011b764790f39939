#pragma once

#include "pager/core/engine.h"

namespace farheap {

// Measures what a job does from one moment to the next.
class PeriodMeter {
 public:
  PeriodMeter() = default;
  PeriodMeter(const Statistics& statistics, Time now);

  // Leaves out what the statistics do not tell: `worked`, `spare` and `cold`.
  PagingPeriod Since(const PeriodMeter& before) const;

  Time at;
  uint64_t stall_ns = 0;  // With what the pager cannot time, and without snapshots.
  uint64_t scan_stall_ns = 0;
  uint64_t misses = 0;
  uint64_t pages_evicted = 0;
  uint64_t pages_reclaimed = 0;
  double misses_saved_by_a_page = 0;
};

// Has the engine follow a StallController, under a budget that grows with what the job needs.
class StallLimit {
 public:
  StallLimit(Engine& engine, const Statistics& statistics, double most_stalled, PageCount least)
      : engine_(engine), statistics_(statistics), controller_(most_stalled), least_(least) {
    engine.SetMostStalled(most_stalled);
  }

  // Takes back what it has told the engine.
  void Stop() {
    engine_.SetMostStalled(1);
    engine_.Follow({});
  }

  // Call about ten times a second.
  void Tick(PagingPeriod period);
  // The budget that the job needs now.
  uint64_t needed_bytes() const;
  // Whether a Tick could take memory even if the job sleeps until then.
  bool HasWork() const;

 private:
  PageCount local() const { return PageCount(statistics_.local_bytes / kPageSize); }

  Engine& engine_;
  const Statistics& statistics_;
  StallController controller_;
  const PageCount least_;
};

}  // namespace farheap
