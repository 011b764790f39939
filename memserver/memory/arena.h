#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "common/base/result.h"
#include "common/os/mapping.h"

namespace farheap::memserver {

struct ArenaNeeds {
  // Reserved huge pages cannot be traded for a memfd's, so they are used only without shared slabs.
  bool shared_slabs = false;
  // Registered memory counts against the memlock limit even if it is huge pages.
  bool registered = false;
  std::optional<unsigned> numa_node;
};

// Zeros that stay in RAM. Shows its progress, and refuses what the host or the cgroup could not hold.
Result<Mapping> PinArena(uint64_t bytes, const ArenaNeeds& needs);

// These set errno when they fail.
bool Pin(std::span<std::byte> bytes);
bool Unpin(std::span<std::byte> bytes);

}  // namespace farheap::memserver
