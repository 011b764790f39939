#pragma once

#include <functional>

#include "swap/settings.h"

namespace farheap::swap {

// Serves the volume until SIGTERM or SIGINT, and until the kernel's device is off. Calls `ready` once the
// device is on, or the socket listens. The process must have no other thread.
Status RunDaemon(const SwapSettings& settings, const std::function<void()>& ready);

}  // namespace farheap::swap
