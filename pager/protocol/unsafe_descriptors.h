#pragma once

// Some drivers read into pages that they hold but have not pinned, so eviction could lose what they read.
// `fuse_pins` says that the kernel is Linux 6.9 or later.

#include <string_view>

namespace farheap {

inline constexpr int kSocketLevelTls = 282;

long FileSystemOf(int fd);
bool ReadsDirectly(long open_flags);
bool DirectIoIsSafe(int fd, bool fuse_pins);
bool IsUnsafeFuseFile(int fd, bool fuse_pins);
// Empty if the descriptor is safe.
std::string_view WhyUnsafe(int fd, bool fuse_pins);

}  // namespace farheap
