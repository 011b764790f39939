#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <utility>

namespace farheap::memserver {

// The free frames of an arena, as runs of neighbours.
class FreeRuns {
 public:
  struct Run {
    size_t first = 0;
    size_t count = 0;
  };

  bool empty() const { return by_first_.empty(); }

  // Takes `wanted` frames from the shortest run that has them, or else all of the longest run.
  Run Take(size_t wanted) {
    auto found = by_count_.lower_bound({wanted, 0});
    if (found == by_count_.end()) --found;
    const auto [count, first] = *found;
    Remove({first, count});
    if (count > wanted) Add({first + wanted, count - wanted});
    return {first, std::min(count, wanted)};
  }

  void Give(Run run) {
    if (const auto next = by_first_.find(run.first + run.count); next != by_first_.end()) {
      run.count += next->second;
      Remove({next->first, next->second});
    }
    if (auto before = by_first_.lower_bound(run.first); before != by_first_.begin()) {
      const auto [first, count] = *--before;
      if (first + count == run.first) {
        Remove({first, count});
        run = {first, count + run.count};
      }
    }
    Add(run);
  }

 private:
  void Add(Run run) {
    by_first_.emplace(run.first, run.count);
    by_count_.emplace(run.count, run.first);
  }
  void Remove(Run run) {
    by_first_.erase(run.first);
    by_count_.erase({run.count, run.first});
  }

  std::map<size_t, size_t> by_first_;
  std::set<std::pair<size_t, size_t>> by_count_;
};

}  // namespace farheap::memserver
