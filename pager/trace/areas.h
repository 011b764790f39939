#pragma once

#include <span>

#include "common/os/proc_files.h"
#include "common/os/proc_maps.h"
#include "pager/core/mapping/found_memory.h"
#include "pager/protocol/credentials.h"

namespace farheap {

// Divides an address space at the mappings that must stay local: files, code, the stacks of threads, and the
// agent's own memory. Returns the parts that have a private anonymous mapping which is worth paging. In a
// process with the preload, small mappings stay local too, since they are the loader's and the preload's.
std::vector<FoundArea> ChooseAreas(std::span<const MapsLine> maps, std::span<const PageRange> thread_blocks,
                                   const JobCredentials& job, bool has_preload);

}  // namespace farheap
