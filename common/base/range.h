#pragma once

#include <algorithm>
#include <cstdint>

namespace farheap {

// The values from `begin` up to, but without, `end`.
template <typename T>
struct Range {
  T begin{};
  T end{};

  constexpr auto size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool Contains(T value) const { return begin <= value && value < end; }
  constexpr bool Overlaps(Range other) const { return begin < other.end && other.begin < end; }
  constexpr Range Clip(Range other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  bool operator==(const Range&) const = default;
};

using ByteRange = Range<uint64_t>;
inline constexpr ByteRange kAllBytes = {0, UINT64_MAX};

}  // namespace farheap
