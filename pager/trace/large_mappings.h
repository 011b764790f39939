#pragma once

#include <span>

#include "common/os/proc_files.h"
#include "pager/core/state/address_space.h"

namespace farheap {

// The private anonymous mappings that are worth paging, less the stacks of threads.
std::vector<FoundMapping> ChooseLargeMappings(std::span<const MapsLine> maps,
                                              std::span<const PageRange> thread_blocks);

}  // namespace farheap
