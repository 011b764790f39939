#pragma once

#include "cli/doctor/finding.h"
#include "cli/doctor/host.h"

namespace farheap::doctor {

// The kernel's features, the rights to userfaultfd and to fast fork, the memory limits, and FUSE.
Findings CheckSystem(const Host& host);

}  // namespace farheap::doctor
