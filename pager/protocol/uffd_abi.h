#pragma once

// What <linux/userfaultfd.h> lacks before Linux 6.8. Whether the kernel has it is found out at run time.

#include <linux/ioctl.h>
#include <linux/userfaultfd.h>

#include <cstdint>

namespace farheap {

struct UffdMove {
  uint64_t dst;
  uint64_t src;
  uint64_t len;
  uint64_t mode;
  int64_t moved;  // Written by the kernel: bytes, or -errno.
};

struct UffdPoison {
  uffdio_range range;
  uint64_t mode;
  int64_t poisoned;
};

inline constexpr unsigned long kUffdPoisonIoctl = _IOWR(UFFDIO, 0x08, UffdPoison);
inline constexpr uint64_t kUffdPoisonDontWake = 1;
inline constexpr unsigned long kUffdMoveIoctl = _IOWR(UFFDIO, 0x05, UffdMove);
inline constexpr uint64_t kUffdMoveDontWake = 1;
inline constexpr uint64_t kUffdFeatureMarkers = uint64_t{1} << 13U;  // UFFD_FEATURE_WP_UNPOPULATED
inline constexpr uint64_t kUffdFeatureMove = uint64_t{1} << 16U;

}  // namespace farheap
