#pragma once

#include <cstdint>

namespace farheap {

// A virtual address divided by the page size.
using PageNumber = uint64_t;

// Tells the live address spaces of one job apart. Reused after a space has ended.
enum class SpaceId : uint32_t {};

// One page of one address space.
struct PageKey {
  SpaceId space{};
  PageNumber page = 0;

  bool operator==(const PageKey&) const = default;
};

}  // namespace farheap
