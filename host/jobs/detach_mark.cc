#include "host/jobs/detach_mark.h"

#include <sys/xattr.h>
#include <unistd.h>

namespace farheap {
namespace {

// Only root can set it, so a container cannot exempt itself.
constexpr char kAttribute[] = "trusted.farheap.detached_at";

}  // namespace

Status MarkDetached(const CgroupTree& cgroup) {
  const uint64_t now = ProcessStat::Read(getpid()).value_or(ProcessStat()).started_at;
  if (setxattr(cgroup.directory.c_str(), kAttribute, &now, sizeof now, 0) == 0) return {};
  return SystemError("cannot mark the cgroup as detached", errno,
                     "a rule of the host service may page it again");
}

void UnmarkDetached(const CgroupTree& cgroup) { removexattr(cgroup.directory.c_str(), kAttribute); }

bool IsDetached(const CgroupTree& cgroup, const ProcessStat& oldest_process) {
  uint64_t detached_at = 0;
  return getxattr(cgroup.directory.c_str(), kAttribute, &detached_at, sizeof detached_at) > 0 &&
         oldest_process.started_at <= detached_at;
}

}  // namespace farheap
