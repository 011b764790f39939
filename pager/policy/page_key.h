#pragma once

#include "common/base/units.h"

namespace farheap {

// Tells the live address spaces of one job apart. Reused after a space has ended.
enum class SpaceId : uint32_t {};

constexpr SpaceId NextId(SpaceId id) { return SpaceId{static_cast<uint32_t>(id) + 1}; }

// One page of one address space.
struct PageKey {
  SpaceId space{};
  PageNumber page{};

  friend auto operator<=>(const PageKey&, const PageKey&) = default;
};

}  // namespace farheap
