#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>

#include "common/base/page.h"

namespace farheap {

// Hints at whether a page has changed. A collision costs one write fault, never data.
inline uint16_t Fingerprint(PageBytes page) {
  using Pair = uint64_t __attribute__((vector_size(16)));
  const auto load = [&](size_t offset) {
    Pair words;
    std::memcpy(&words, page.data() + offset, sizeof words);
    return words;
  };
  Pair even{};
  Pair odd{};
  for (size_t offset = 0; offset < kPageSize; offset += 64) {
    even += load(offset) + load(offset + 32);
    odd += load(offset + 16) + load(offset + 48);
  }
  uint64_t mixed = 0;
  for (const uint64_t sum : {even[0], even[1], odd[0], odd[1]})
    mixed = (mixed ^ (mixed >> 32U) ^ sum) * 0x9e3779b97f4a7c15;
  return static_cast<uint16_t>(mixed >> 48U);
}

}  // namespace farheap
