#pragma once

#include <algorithm>
#include <cstddef>

namespace farheap {

// How much of the budget is kept free, so that a fault need not wait for an eviction. Free pages cost
// misses, so lone misses get little, and runs get more for as long as they keep coming.
class Headroom {
 public:
  // A fault would like to bring in this many pages.
  void NoteDemand(size_t pages) { run_ = std::max(pages, run_ > 0 ? run_ - 1 : 0); }

  size_t Pages(size_t budget_pages) const {
    const size_t for_lone_misses = std::clamp<size_t>(budget_pages / 40, 32, 384);
    // One run is being installed while room is made for the next.
    return std::min(for_lone_misses + 2 * run_, std::clamp<size_t>(budget_pages / 8, 128, 768));
  }

 private:
  size_t run_ = 0;
};

}  // namespace farheap
