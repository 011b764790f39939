#pragma once

#include "tools/doctor/finding.h"
#include "tools/doctor/host.h"

namespace farheap::doctor {

// The kernel's features, the rights to userfaultfd and to fast fork, the memory limits, and FUSE.
Findings CheckSystem(const Host& host);

}  // namespace farheap::doctor
