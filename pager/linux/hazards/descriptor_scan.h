#pragma once

#include <atomic>

#include "pager/core/ports.h"
#include "pager/linux/hazards/mount_table.h"

namespace farheap {

// Goes once through a process's descriptors, for those that make eviction unsafe.
class DescriptorScan {
 public:
  struct Subject {
    pid_t pid;
    ProcDirectory thread;  // One of the program's.
    std::shared_ptr<const MountTable> mounts;
    bool tls_in_use;  // Some socket of its network namespace receives through kernel TLS.
    bool may_copy;    // The pager's seccomp filter allows pidfd_getfd.

    // If not, the scan is only a precaution, and a failed one does not count.
    bool has_hazards() const { return tls_in_use || mounts->has_hazards(); }
  };

  explicit DescriptorScan(Subject subject) : subject_(std::move(subject)) {}

  // Once this has returned "safe", each kernel TLS receive that began before it has let go of its pages.
  // Without `may_wait`, the verdict is kNotYet where it would have to wait.
  Clearance Run(bool may_wait);
  // Any thread may ask. Time::max() unless the scan is in a call that can wait for the process.
  Time blocked_since() const { return blocked_since_; }

 private:
  Clearance Examine(const OpenDescriptor& descriptor);
  Clearance ExamineFile(const OpenDescriptor& descriptor);
  Clearance ExamineSocket(const OpenDescriptor& descriptor);
  Clearance ExamineRing(const OpenDescriptor& descriptor);
  bool IsUnsafeRingFile(const std::string& name) const;
  // Fails with EBADF if the process has closed it.
  Result<Fd> Copy(const OpenDescriptor& descriptor);

  const Subject subject_;
  std::vector<OpenDescriptor> descriptors_;
  bool may_wait_ = false;
  Fd process_;
  std::atomic<Time> blocked_since_ = Time::max();
};

}  // namespace farheap
