#pragma once

#include <sys/types.h>

#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap {

// Starts a thread that reads the hits of this user's own processes. Returns the socket on which it takes
// requests. The thread ends when that is closed.
Result<Fd> StartReadingHitsFor(uid_t user);

}  // namespace farheap
