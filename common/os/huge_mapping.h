#pragma once

#include <cstddef>

#include "common/base/result.h"
#include "common/os/mapping.h"

namespace farheap {

// Maps a file shared, or with a descriptor of -1 private zeros, at an address where huge pages can
// back it. A forked child does not inherit it, and a core dump leaves it out.
Result<Mapping> MapForHugePages(int fd, size_t bytes);

}  // namespace farheap
