#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "common/base/clock.h"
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
  // These cover the warm-up too.
  MissCurve::Points curve{};
  MissCurve::SmallerPoints smaller_curve{};
};

enum class Prefetch : uint8_t { kOff, kOn };
enum class Hits : uint8_t { kUnseen, kSeen };

// The simulated time that things take. Evictions and refills take none.
struct Costs {
  Duration access = std::chrono::nanoseconds(100);
  Duration miss = std::chrono::microseconds(40);
  Duration prefetched_page = std::chrono::microseconds(3);
  // The pager spends a hundredth of the time on looks.
  Duration look = std::chrono::nanoseconds(80);
};

// Runs the trace on the product's pager and agent, over the fake kernel.
Outcome Replay(const Trace& trace, size_t budget_pages, Prefetch prefetch, Hits hits = Hits::kUnseen);

// A program that fills its pages, and then reads them under --max-stall.
struct Service {
  size_t pages = 0;
  double most_stalled = 0;
  int seconds = 0;
  Hits hits = Hits::kUnseen;
  Costs costs{.access = std::chrono::microseconds(20), .miss = std::chrono::microseconds(400)};
  size_t late_pages = 0;  // The lowest of the pages, which it fills only after ten seconds.
};
struct Second {
  size_t budget_pages = 0;
  double stalled = 0;  // The share of it.
};
// Names the page that the program reads next, in a given second. Nothing while the program sleeps.
using Load = std::function<std::optional<uint32_t>(int second)>;
std::vector<Second> ReplayWithMaxStall(const Service& service, const Load& load);

}  // namespace farheap::simulate
