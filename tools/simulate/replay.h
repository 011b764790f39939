#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "pager/policy/miss_curve.h"
#include "tools/simulate/trace.h"

namespace farheap::simulate {

// Counted after the trace's warm-up.
struct Traffic {
  uint64_t misses = 0;
  uint64_t prefetched = 0;
  uint64_t prefetched_runs = 0;  // System calls that installed no missed page.
  uint64_t prefetched_used = 0;
  uint64_t evicted = 0;
  uint64_t evicted_runs = 0;
  uint64_t written = 0;
};

struct Outcome {
  Traffic traffic;
  MissCurve::Points curve{};  // Covers the warm-up too.
};

enum class Prefetch : uint8_t { kOff, kOn };

struct Second {
  size_t budget_pages = 0;
  double stalled = 0;  // The share of it.
};
// Names the page that a program reads next, in a given second. Nothing while the program rests.
using Load = std::function<std::optional<uint32_t>(int second)>;
// Fills `pages` pages, and then runs the load under --max-stall. A miss takes as long as twenty accesses.
std::vector<Second> ReplayWithMaxStall(size_t pages, double most_stalled, int seconds, const Load& load);

// Runs the trace on the product's pager and agent, over the fake kernel. Fetches and evictions take no time.
Outcome Replay(const Trace& trace, size_t budget_pages, Prefetch prefetch);

}  // namespace farheap::simulate
