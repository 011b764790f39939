#pragma once

// An iWARP driver may keep a dial inside the kernel long after its deadline. Such a dial is left to end by
// itself on a thread of its own, so that the caller can try another path.

#include <functional>
#include <string>

#include "fabric/rdma/verbs_channel.h"

namespace farheap::fabric {

using DialOutcome = Result<std::unique_ptr<VerbsChannel>>;

// Fails with ETIMEDOUT if `dial` has not returned by the deadline. It must own all that it uses.
DialOutcome DialWithDeadline(const std::string& host, std::function<DialOutcome()> dial, Time deadline);

// Each overdue dial keeps a thread and pinned memory. While this is true, no further one should be started.
bool HasRecentOverdueDial(const std::string& host);

}  // namespace farheap::fabric
