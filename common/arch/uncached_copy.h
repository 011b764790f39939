#pragma once

#include <emmintrin.h>

#include <cstddef>

namespace farheap {

// Copies without first reading the destination into the cache. `to` and `bytes` are multiples of 16.
inline void CopyPastCache(std::byte* to, const std::byte* from, size_t bytes) {
  for (size_t at = 0; at < bytes; at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
  }
  _mm_sfence();
}

}  // namespace farheap
