#pragma once

#include <string>

#include "common/base/result.h"

namespace farheap::swap {

// Whether the kernel swaps to the device at this path. True if that cannot be read.
bool IsOn(const std::string& device);

// Fails if the pages on the device would fit neither in RAM nor on other swap devices. Turning it off would
// then set off the OOM killer, on the host or in a cgroup.
Status CheckRoomForPagesOf(const std::string& device);

}  // namespace farheap::swap
