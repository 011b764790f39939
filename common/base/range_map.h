#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace farheap {

// The numbers from `begin` up to, but without, `end`.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool Contains(uint64_t number) const { return begin <= number && number < end; }
  bool Overlaps(Range other) const { return begin < other.end && other.begin < end; }
};

// Gives every number a Value, and stores only the runs that differ from Value{}. `Array` is a vector.
template <typename Value, template <typename...> class Array>
class RangeMap {
 public:
  Value At(uint64_t number) const {
    const size_t i = FirstEndingAfter(number);
    return i < runs_.size() && runs_[i].range.begin <= number ? runs_[i].value : Value{};
  }

  // Calls `visit(Range, Value)` for each stored run, clipped to `range`.
  template <typename Visit>
  void ForEach(Range range, Visit visit) const {
    for (size_t i = FirstEndingAfter(range.begin); i < runs_.size() && runs_[i].range.begin < range.end;
         ++i) {
      visit(Clip(runs_[i].range, range), runs_[i].value);
    }
  }

  // Calls `change(Value&)` for each part of `range`, stored or not.
  template <typename Change>
  void Update(Range range, Change change) {
    if (range.empty()) return;
    SplitAt(range.begin);
    SplitAt(range.end);
    const size_t first = FirstEndingAfter(range.begin);
    size_t i = first;
    for (uint64_t at = range.begin; at < range.end; at = runs_[i++].range.end) {
      const uint64_t next = i < runs_.size() ? std::min(runs_[i].range.begin, range.end) : range.end;
      if (next > at) Insert(i, {{at, next}, Value{}});
      change(runs_[i].value);
    }
    Tidy(first > 0 ? first - 1 : 0, std::min(i + 1, runs_.size()));
  }

  void Assign(Range range, Value value) {
    Update(range, [&](Value& old) { old = value; });
  }

  // Gives the numbers from `to` on the values of `from`. The two ranges must not overlap.
  void Copy(Range from, uint64_t to) {
    Assign({to, to + from.size()}, Value{});
    const uint64_t shift = to - from.begin;
    while (!from.empty()) {
      const size_t i = FirstEndingAfter(from.begin);
      if (i == runs_.size() || runs_[i].range.begin >= from.end) return;
      const Range part = Clip(runs_[i].range, from);
      Assign({part.begin + shift, part.end + shift}, runs_[i].value);
      from.begin = part.end;
    }
  }

  // Calls `change(Value&)` for each stored run.
  template <typename Change>
  void UpdateAll(Change change) {
    for (size_t i = 0; i < runs_.size(); ++i) change(runs_[i].value);
    Tidy(0, runs_.size());
  }

  size_t runs() const { return runs_.size(); }

 private:
  struct Run {
    Range range;
    Value value;
  };

  static Range Clip(Range a, Range b) { return {std::max(a.begin, b.begin), std::min(a.end, b.end)}; }

  size_t FirstEndingAfter(uint64_t number) const {
    const Run* first = runs_.data();
    const auto before = [&](const Run& run) { return run.range.end <= number; };
    return static_cast<size_t>(std::partition_point(first, first + runs_.size(), before) - first);
  }

  void Insert(size_t i, Run run) {
    runs_.resize(runs_.size() + 1);
    std::copy_backward(runs_.data() + i, runs_.data() + runs_.size() - 1, runs_.data() + runs_.size());
    runs_[i] = run;
  }

  void SplitAt(uint64_t number) {
    const size_t i = FirstEndingAfter(number);
    if (i == runs_.size() || runs_[i].range.begin >= number) return;
    Insert(i, {{runs_[i].range.begin, number}, runs_[i].value});
    runs_[i + 1].range.begin = number;
  }

  // Drops the runs in [first, last) that hold the default, and joins equal neighbours.
  void Tidy(size_t first, size_t last) {
    size_t kept = first;
    for (size_t i = first; i < last; ++i) {
      const Run run = runs_[i];
      if (run.value == Value{}) continue;
      if (kept > first && runs_[kept - 1].range.end == run.range.begin &&
          runs_[kept - 1].value == run.value) {
        runs_[kept - 1].range.end = run.range.end;
      } else {
        runs_[kept++] = run;
      }
    }
    if (kept == last) return;
    std::copy(runs_.data() + last, runs_.data() + runs_.size(), runs_.data() + kept);
    runs_.resize(runs_.size() - (last - kept));
  }

  Array<Run> runs_;
};

inline constexpr Range kEverything = {0, UINT64_MAX};

}  // namespace farheap
