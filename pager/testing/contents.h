#pragma once

#include <cstring>

#include "common/base/check.h"
#include "common/base/page.h"

namespace farheap::testing {

// The fakes keep a page as one number, which stands for 512 copies of itself. Zero is the page of zeros.
inline void Expand(uint64_t value, std::byte* page) {
  std::fill_n(reinterpret_cast<uint64_t*>(page), kPageSize / sizeof value, value);
}

inline uint64_t Condense(const std::byte* page) {
  uint64_t value = 0;
  std::memcpy(&value, page, sizeof value);
  Check(std::memcmp(page, page + sizeof value, kPageSize - sizeof value) == 0,
        "every byte of a page is from the same write");
  return value;
}

}  // namespace farheap::testing
