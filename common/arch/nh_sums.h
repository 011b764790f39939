#pragma once

// The inner loop of the checksum of a page. docs/internals/correctness.md has the formula.

#include <immintrin.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace farheap {

using NhSums = std::array<uint64_t, 4>;

// Each sum uses the key from this many words further on than the sum before it.
inline constexpr size_t kNhShift = 8;

inline NhSums PortableNhSums(std::span<const std::byte> bytes, const uint32_t* key) {
  NhSums sums{};
  for (size_t i = 0; i < bytes.size() / sizeof *key; i += 2) {
    std::array<uint32_t, 2> pair{};
    std::memcpy(pair.data(), &bytes[i * sizeof *key], sizeof pair);
    for (size_t sum = 0; sum < sums.size(); ++sum)
      sums[sum] += uint64_t{pair[0] + key[i + sum * kNhShift]} * (pair[1] + key[i + sum * kNhShift + 1]);
  }
  return sums;
}

[[gnu::target("avx2")]] inline NhSums Avx2NhSums(std::span<const std::byte> bytes, const uint32_t* key) {
  static_assert(kNhShift * sizeof *key == sizeof(__m256i));
  const auto* words = reinterpret_cast<const __m256i*>(bytes.data());
  const auto* keys = reinterpret_cast<const __m256i*>(key);
  __m256i lanes[4] = {};
  for (size_t i = 0; i < bytes.size() / sizeof *words; ++i) {
#pragma GCC unroll 4
    for (size_t sum = 0; sum < 4; ++sum) {
      const __m256i pairs =
          _mm256_add_epi32(_mm256_loadu_si256(words + i), _mm256_loadu_si256(keys + i + sum));
      lanes[sum] = _mm256_add_epi64(lanes[sum], _mm256_mul_epu32(pairs, _mm256_srli_epi64(pairs, 32)));
    }
  }
  NhSums sums{};
#pragma GCC unroll 4
  for (size_t sum = 0; sum < 4; ++sum) {
    for (int lane = 0; lane < 4; ++lane) sums[sum] += static_cast<uint64_t>(lanes[sum][lane]);
  }
  return sums;
}

// `bytes` is a multiple of 32 long. `key` is 3 * kNhShift words longer.
inline NhSums NhSumsOf(std::span<const std::byte> bytes, const uint32_t* key) {
  return __builtin_cpu_supports("avx2") ? Avx2NhSums(bytes, key) : PortableNhSums(bytes, key);
}

}  // namespace farheap
