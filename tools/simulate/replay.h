#pragma once

#include <cstddef>
#include <cstdint>

#include "pager/policy/miss_curve.h"
#include "tools/simulate/trace.h"

namespace farheap::simulate {

// Counted after the trace's warm-up.
struct Traffic {
  uint64_t misses = 0;
  uint64_t prefetched = 0;
  uint64_t prefetched_runs = 0;  // Runs of neighbours that did not come with a missed page.
  uint64_t prefetched_used = 0;
  uint64_t evicted = 0;
  uint64_t evicted_runs = 0;
  uint64_t written = 0;
};

struct Outcome {
  Traffic traffic;
  // These cover the warm-up too.
  uint64_t estimated_used = 0;
  MissCurve::Points curve{};
};

enum class Prefetch : uint8_t { kOff, kOn };

// Drives the product's policy as the pager does: it hears of no hit but a first write, and evicts in batches.
// Fetches take no time.
Outcome Replay(const Trace& trace, size_t budget_pages, Prefetch prefetch);

}  // namespace farheap::simulate
