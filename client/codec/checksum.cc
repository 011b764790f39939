#include "client/codec/checksum.h"

#include <sodium/randombytes.h>

#include <cstring>

namespace farheap::client {

Checksum::Checksum() { randombytes_buf(&key_, sizeof key_); }

Digest Checksum::operator()(PageBytes page) const {
  // NH, twice. The second sum uses the key from its third word on.
  __uint128_t first = 0;
  __uint128_t second = 0;
#pragma GCC unroll 4
  for (size_t i = 0; i < kWords; i += 2) {
    uint64_t a = 0;
    uint64_t b = 0;
    std::memcpy(&a, &page[i * sizeof a], sizeof a);
    std::memcpy(&b, &page[(i + 1) * sizeof b], sizeof b);
    first += __uint128_t{a + key_.offsets[i]} * (b + key_.offsets[i + 1]);
    second += __uint128_t{a + key_.offsets[i + 2]} * (b + key_.offsets[i + 3]);
  }
  // Multiply-shift, twice, halves the size.
  const auto low = [](__uint128_t value) { return static_cast<uint64_t>(value); };
  const auto high = [](__uint128_t value) { return static_cast<uint64_t>(value >> 64U); };
  const auto mix = [&](const std::array<__uint128_t, 5>& by) {
    return high(by[0] * low(first) + by[1] * high(first) + by[2] * low(second) + by[3] * high(second) +
                by[4]);
  };
  return {mix(key_.mixers[0]), mix(key_.mixers[1])};
}

}  // namespace farheap::client
