#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace farheap {

inline constexpr size_t kPageShift = 12;
inline constexpr size_t kPageSize = size_t{1} << kPageShift;
// What one page table maps.
inline constexpr size_t kPageTableSpan = 512 * kPageSize;
inline constexpr size_t kKiB = size_t{1} << 10;
inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr size_t kGiB = size_t{1} << 30;

using PageBytes = std::span<const std::byte, kPageSize>;

constexpr uint64_t RoundDownToPage(uint64_t bytes) { return bytes & ~(kPageSize - 1); }
constexpr uint64_t RoundUpToPage(uint64_t bytes) { return RoundDownToPage(bytes + kPageSize - 1); }

inline bool IsAllZero(PageBytes page) {
  return page[0] == std::byte{0} && std::memcmp(page.data(), page.data() + 1, kPageSize - 1) == 0;
}

}  // namespace farheap
