#pragma once

#include "common/base/units.h"

namespace farheap {

// Tells the live address spaces of one job apart. Reused after a space has ended.
enum class SpaceId : uint32_t {};

// One page of one address space.
struct PageKey {
  SpaceId space{};
  PageNumber page{};

  friend auto operator<=>(const PageKey&, const PageKey&) = default;
};

}  // namespace farheap
