#pragma once

#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap {

// For a daemon, before it starts a thread. Returns a signalfd for SIGTERM and SIGINT.
Result<Fd> CatchStopSignals();

}  // namespace farheap
