#pragma once

// Which resident pages to make writable along with one that has had a write fault.

#include "pager/core/state/job_state.h"

namespace farheap {

// For a page that is clean or shares its frame. A write that continues a run of written pages will probably
// go on for as long again. The run has no more shared pages than the budget can spare.
PageRange WriteRun(const JobState& job, const AddressSpace& space, PageNumber number);
// For a dirty page that was protected only because of a child that has gone, like its neighbours.
PageRange FormerlySharedRun(const JobState& job, const AddressSpace& space, PageNumber number);

}  // namespace farheap
