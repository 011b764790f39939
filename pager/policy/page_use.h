#pragma once

#include <cstdint>

namespace farheap {

// What one look at a page's accessed bit has shown. The look also clears the bit.
enum class PageUse : uint8_t {
  kUnknown,
  kUnused,
  kUsed,
};

// How the pager learns which pages are in use. The host service sends these numbers.
enum class HitSource : uint8_t { kMisses, kPageIdle, kBpf };

}  // namespace farheap
