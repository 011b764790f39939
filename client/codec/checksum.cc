#include "client/codec/checksum.h"

#include <sodium/randombytes.h>

#include "common/arch/nh_sums.h"

namespace farheap::client {

Checksum::Checksum() { randombytes_buf(&key_, sizeof key_); }

Digest Checksum::operator()(PageBytes page) const {
  static_assert(std::tuple_size_v<decltype(Key::offsets)> == kWords + 3 * kNhShift);
  const NhSums sums = NhSumsOf(page, key_.offsets.data());
  // Multiply-shift, twice, halves the size.
  const auto mix = [&](const std::array<__uint128_t, 5>& by) {
    return static_cast<uint64_t>(
        (by[0] * sums[0] + by[1] * sums[1] + by[2] * sums[2] + by[3] * sums[3] + by[4]) >> 64U);
  };
  return {mix(key_.mixers[0]), mix(key_.mixers[1])};
}

}  // namespace farheap::client
