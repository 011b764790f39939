#pragma once

#include <cstdint>
#include <cstring>

#include "common/page.h"

namespace farheap {

// Hints at whether a page has changed. A collision costs one write fault, never data.
inline uint16_t Fingerprint(PageBytes page) {
  using Lanes = uint64_t __attribute__((vector_size(64)));
  Lanes sums{};
  for (size_t offset = 0; offset < kPageSize; offset += sizeof(Lanes)) {
    Lanes words;
    std::memcpy(&words, page.data() + offset, sizeof words);
    sums += words;
  }
  uint64_t mixed = 0;
  for (size_t lane = 0; lane < 8; ++lane) mixed = (mixed ^ (mixed >> 32U) ^ sums[lane]) * 0x9e3779b97f4a7c15;
  return static_cast<uint16_t>(mixed >> 48U);
}

}  // namespace farheap
