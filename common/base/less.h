#pragma once

#include <algorithm>
#include <cstdint>

namespace farheap {

// Subtracts, and stops at zero.
constexpr uint64_t Less(uint64_t amount, uint64_t taken) { return amount - std::min(amount, taken); }

}  // namespace farheap
