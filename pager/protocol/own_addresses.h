#pragma once

// Where farheap puts its own memory in a process. Left to itself the kernel would choose the first hole, such
// as one that MADV_DONTFORK or munmap has left, and the program may be about to map over that with MAP_FIXED.

#include <sys/mman.h>

#include <cerrno>
#include <cstdint>

#include "common/arch/raw_syscall.h"
#include "common/base/page.h"

namespace farheap {

inline constexpr uint64_t kOwnAlignment = 2 * kMiB;
inline constexpr uint64_t kOwnDistance = 4096 * kGiB;

// Where to start looking. The kernel fills the address space from its libraries on, one of which is at
// `library`.
constexpr uint64_t FarFrom(uint64_t library) {
  return (library > 2 * kOwnDistance ? library - kOwnDistance : library + kOwnDistance) &
         ~(kOwnAlignment - 1);
}

// Maps `size` bytes at a multiple of kOwnAlignment, as near to `start` as it can. `map(address, flags)` calls
// mmap with those flags added, and returns what the system call does. So does this.
template <typename Map>
long MapAwayFromProgram(uint64_t start, uint64_t size, Map map) {
  constexpr int kNearTries = 8;
  constexpr int kFarTries = 16;
  const uint64_t step = (size + kOwnAlignment - 1) & ~(kOwnAlignment - 1);
  long result = -EEXIST;
  uint64_t address = start & ~(kOwnAlignment - 1);
  // What is near is farheap's own, unless the program has reserved terabytes.
  for (int i = 0; i < kNearTries + kFarTries && result == -EEXIST; ++i) {
    result = map(address, MAP_FIXED_NOREPLACE);
    address = i < kNearTries ? address + step : FarFrom(address);
  }
  return result == -EEXIST ? -ENOMEM : result;
}

}  // namespace farheap
