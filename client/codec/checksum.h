#pragma once

#include <array>
#include <cstdint>

#include "common/base/page.h"

namespace farheap::client {

using Digest = std::array<uint64_t, 2>;

// A universal hash under a random key. Whatever two different pages hold, the chance that they get the same
// digest is at most 2^-127. docs/internals/correctness.md has the proof.
class Checksum {
 public:
  static constexpr size_t kWords = kPageSize / sizeof(uint64_t);

  struct Key {
    std::array<uint64_t, kWords + 2> offsets;
    // For each word of the digest: four factors and a term.
    std::array<std::array<__uint128_t, 5>, 2> mixers;
  };

  Checksum();
  explicit Checksum(const Key& key) : key_(key) {}

  Digest operator()(PageBytes page) const;

 private:
  alignas(64) Key key_;
};

}  // namespace farheap::client
