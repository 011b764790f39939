#pragma once

#include "pager/core/state/job_state.h"

namespace farheap {

// Gives the events of the parent's batch to the children that were forked in it, since any of those calls may
// have come before the fork. It adds what the parent's memory shows about each. False if it is too early.
bool PassOnEvents(JobState& job, AddressSpace& parent);

}  // namespace farheap
