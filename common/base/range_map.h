#pragma once

#include <iterator>
#include <map>
#include <memory>

#include "common/base/range.h"

namespace farheap {

// Gives every Key a Value, and stores only the runs that differ from Value{}. A change takes time for the
// runs that it touches, and the logarithm of the others.
template <typename Key, typename Value, template <typename> class Allocator = std::allocator>
class RangeMap {
 public:
  Value At(Key key) const {
    const auto run = runs_.upper_bound(key);
    return run != runs_.end() && run->second.begin <= key ? run->second.value : Value{};
  }

  // Calls `visit(Range<Key>, Value)` for each stored run, clipped to `range`.
  template <typename Visit>
  void ForEach(Range<Key> range, Visit visit) const {
    if (range.empty()) return;
    for (auto run = runs_.upper_bound(range.begin); run != runs_.end() && run->second.begin < range.end;
         ++run)
      visit(range.Clip({run->second.begin, run->first}), run->second.value);
  }

  // Whether any key of `range` has a value other than Value{}.
  bool AnyIn(Range<Key> range) const {
    const auto run = runs_.upper_bound(range.begin);
    return !range.empty() && run != runs_.end() && run->second.begin < range.end;
  }

  // The start of `range` for as long as its value stays the same.
  Range<Key> FirstRun(Range<Key> range) const {
    const auto run = runs_.upper_bound(range.begin);
    if (run == runs_.end()) return range;
    return range.Clip({range.begin, run->second.begin <= range.begin ? run->first : run->second.begin});
  }

  // Calls `change(Value&)` for each part of `range`, stored or not.
  template <typename Change>
  void Update(Range<Key> range, Change change) {
    while (!range.empty()) {
      const Range<Key> part = FirstRun(range);
      Value value = At(part.begin);
      change(value);
      Assign(part, value);
      range.begin = part.end;
    }
  }

  void Assign(Range<Key> range, Value value) {
    if (range.empty()) return;
    SplitAt(range.begin);
    SplitAt(range.end);
    auto next = runs_.erase(runs_.upper_bound(range.begin), runs_.upper_bound(range.end));
    if (value == Value{}) return;
    if (next != runs_.begin()) {
      if (const auto before = std::prev(next);
          before->first == range.begin && before->second.value == value) {
        range.begin = before->second.begin;
        runs_.erase(before);
      }
    }
    if (next != runs_.end() && next->second.begin == range.end && next->second.value == value) {
      next->second.begin = range.begin;
    } else {
      runs_.emplace_hint(next, range.end, Run{range.begin, value});
    }
  }

  // A map of its own with the values of `range`.
  RangeMap Slice(Range<Key> range) const {
    RangeMap slice;
    ForEach(range, [&](Range<Key> part, Value value) { slice.Assign(part, value); });
    return slice;
  }

  // Gives the keys from `to` on the values that `source` has for `from`.
  void Paste(const RangeMap& source, Range<Key> from, Key to) {
    Assign({to, to + from.size()}, Value{});
    source.ForEach(from, [&](Range<Key> part, Value value) {
      Assign({to + (part.begin - from.begin), to + (part.end - from.begin)}, value);
    });
  }

  size_t runs() const { return runs_.size(); }

 private:
  struct Run {
    Key begin;
    Value value;
  };

  void SplitAt(Key key) {
    const auto run = runs_.upper_bound(key);
    if (run == runs_.end() || run->second.begin >= key) return;
    runs_.emplace_hint(run, key, run->second);
    run->second.begin = key;
  }

  // By where each ends.
  std::map<Key, Run, std::less<>, Allocator<std::pair<const Key, Run>>> runs_;
};

}  // namespace farheap
