#pragma once

#include "common/os/cgroup_tree.h"

namespace farheap {

// 'farheap detach' marks the cgroup that it frees, so that the host service does not page it again. The mark
// is an extended attribute, and holds until every process of that time has ended.
Status MarkDetached(const CgroupTree& cgroup);
void UnmarkDetached(const CgroupTree& cgroup);
bool IsDetached(const CgroupTree& cgroup, const ProcessStat& oldest_process);

}  // namespace farheap
