#pragma once

#include <array>
#include <cstdint>

#include "client/store.h"

namespace farheap::client {

// A universal hash under a random key. Whatever two different pages hold, the chance that they get the same
// digest is at most 2^-127. docs/internals/correctness.md has the proof.
class Checksum {
 public:
  static constexpr size_t kWords = kPageSize / sizeof(uint32_t);

  struct Key {
    std::array<uint32_t, kWords + 24> offsets;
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
