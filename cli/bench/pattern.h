#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "common/base/result.h"

namespace farheap::bench {

// An order in which to visit the pages of one array, whose number is a power of two.
struct Pattern {
  enum class Order : uint8_t { kRandom, kStride, kZipf };

  std::string_view name;
  Order order = Order::kRandom;
  bool writes = false;
  size_t stride = 0;  // In pages; zero unless the order is kStride.

  size_t PageAt(uint64_t access, size_t pages) const;
  // Enough accesses to reach, or to time, a steady state.
  uint64_t Accesses(size_t pages) const;
};

inline constexpr std::array<Pattern, 7> kPatterns = {{
    {"random-read", Pattern::Order::kRandom, false, 0},
    {"random-write", Pattern::Order::kRandom, true, 0},
    {"scan-read", Pattern::Order::kStride, false, 1},
    {"scan-write", Pattern::Order::kStride, true, 1},
    {"stride-read", Pattern::Order::kStride, false, 5},
    {"zipf-read", Pattern::Order::kZipf, false, 0},
    {"zipf-write", Pattern::Order::kZipf, true, 0},
}};

Result<Pattern> FindPattern(std::string_view name);

// SplitMix64, as a random function of a counter.
constexpr uint64_t Mix(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// Pages whose every visit checks what it reads, so that a pager that returns wrong bytes fails instead of
// scoring. Threads may visit at once if they only read.
class CheckedPages {
 public:
  // Fills the memory with incompressible words.
  explicit CheckedPages(std::span<std::byte> memory);

  size_t size() const { return pages_; }
  // Fails if the page held wrong bytes.
  Status Visit(size_t page, bool write);
  // Makes the pattern's accesses [from, to), and returns the microseconds that one took on average.
  Result<double> Run(const Pattern& pattern, uint64_t from, uint64_t to);
  Status CheckNoWriteWasLost() const;

 private:
  uint64_t* words_;
  size_t pages_;
  uint64_t writes_ = 0;
};

// Fills the memory, warms up, and returns the microseconds that one access of the pattern takes.
Result<double> Measure(const Pattern& pattern, std::span<std::byte> memory);

}  // namespace farheap::bench
