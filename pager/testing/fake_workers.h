#pragma once

#include <numeric>
#include <vector>

#include "common/base/workers.h"
#include "pager/testing/scheduler.h"

namespace farheap::testing {

// Does the items in a random order, as several cores might.
class FakeWorkers final : public Workers {
 public:
  FakeWorkers(Scheduler& scheduler, size_t count) : scheduler_(scheduler), count_(count) {}

  size_t count() const override { return count_; }

 private:
  void Share(size_t items, size_t /*pages*/, const Work& work) override {
    std::vector<size_t> left(items);
    std::iota(left.begin(), left.end(), 0);
    for (; !left.empty(); left.pop_back()) {
      std::swap(left[scheduler_.Below(left.size())], left.back());
      work(left.back(), scheduler_.Below(count_));
    }
  }

  Scheduler& scheduler_;
  const size_t count_;
};

}  // namespace farheap::testing
