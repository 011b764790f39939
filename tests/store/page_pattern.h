#pragma once

#include <array>
#include <cstdint>

#include "common/base/page.h"

namespace farheap::testing {

// Starts every cache line of a test page, so that a test can find plain pages in a server's memory.
inline constexpr uint64_t kLineMark = 0x6b72616d656e696c;

using PageWords = std::array<uint64_t, kPageSize / sizeof(uint64_t)>;

// A page that differs, in every other word, from that of any other version.
inline PageWords PagePattern(uint64_t version) {
  PageWords words;
  for (size_t i = 0; i < words.size(); ++i) {
    words[i] = i % 8 == 0 ? kLineMark : (version * words.size() + i) * 0x9e3779b97f4a7c15;
  }
  return words;
}

}  // namespace farheap::testing
