#pragma once

#include <array>
#include <cstdint>

#include "common/base/page.h"

namespace farheap::client {

// XXH3 under a random secret, so that no server can tell which changes would go unnoticed.
class Checksum {
 public:
  Checksum();

  uint64_t operator()(PageBytes page) const;

 private:
  alignas(64) std::array<std::byte, 192> secret_;
};

}  // namespace farheap::client
