#pragma once

#include <cstddef>

#include "common/mapping.h"
#include "common/result.h"

namespace farheap::fabric {

// Maps a file shared, or with a descriptor of -1 private zeros, at an address where huge pages can
// back it. A forked child does not inherit it, and a core dump leaves it out.
Result<Mapping> MapForHugePages(int fd, size_t bytes);

}  // namespace farheap::fabric
