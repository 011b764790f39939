#pragma once

#include <cstdint>
#include <span>

#include "common/base/result.h"
#include "common/os/mapping.h"

namespace farheap::memserver {

enum class HugePages : uint8_t {
  kTransparent,
  kAny,  // Those that vm.nr_hugepages has reserved, if there are enough.
};

// Zeros that stay in RAM. Shows its progress, and refuses what the host or the cgroup could not hold.
Result<Mapping> PinArena(uint64_t bytes, HugePages huge_pages);

// These set errno when they fail.
bool Pin(std::span<std::byte> bytes);
bool Unpin(std::span<std::byte> bytes);

}  // namespace farheap::memserver
