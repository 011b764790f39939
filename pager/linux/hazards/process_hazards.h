#pragma once

#include "pager/linux/hazards/descriptor_scan.h"

namespace farheap {

// What the looks at all processes of a job share.
struct HostHazards {
  explicit HostHazards(bool may_copy_descriptors);

  // False only if the kernel's TLS module is not loaded. It is cheaper than asking a process's tls_stat.
  bool MayHaveKernelTls() const;

  const Fd tcp_protocols;
  const bool may_copy_descriptors;
  const bool has_soft_dirty_bits;
  MountTables mounts;
  int processes = 0;
};

// Answers AgentPort::LookForHazards for one process. docs/internals/correctness.md has the reasons.
class ProcessHazards {
 public:
  ProcessHazards(pid_t pid, HostHazards& host) : pid_(pid), host_(host), thread_(ProcDirectory::Of(pid)) {
    ++host_.processes;
  }
  ProcessHazards(const ProcessHazards&) = delete;
  ProcessHazards& operator=(const ProcessHazards&) = delete;
  ~ProcessHazards() { --host_.processes; }

  Clearance Look();
  // False if the last look found no file system that does not pin, and no receiver of kernel TLS.
  bool likely() const { return scans_every_time_; }

 private:
  struct TimedScan {
    explicit TimedScan(DescriptorScan::Subject subject) : scan(std::move(subject)) {}
    void Run(bool may_wait);

    DescriptorScan scan;
    Clearance outcome{Clearance::Verdict::kNotYet};
    Duration cost{};
    std::atomic<bool> done = false;
  };

  // False if the program has no thread left.
  bool FindThread();
  // Zero if the thread has exited, or if the pager may not ask.
  ino_t MountNamespaceId();
  bool HasClearedSoftDirtyBits();
  Clearance Scan(DescriptorScan::Subject subject);
  Clearance AwaitScan();
  Clearance NoteScan(const TimedScan& ended);

  const pid_t pid_;
  HostHazards& host_;
  ProcDirectory thread_;
  Fd namespace_link_;  // Kept open, because walking its path would be half of the cost of a look.
  ino_t mount_namespace_id_ = 0;
  std::shared_ptr<MountTables::Namespace> mount_namespace_;
  Fd pagemap_;
  std::vector<uint64_t> unwritten_addresses_;
  std::shared_ptr<TimedScan> background_;  // On a thread of its own, which may outlive this object.
  size_t descriptors_ = 0;                 // At the last scan.
  bool was_safe_ = false;
  bool scans_every_time_ = true;
  Time scanned_at_;
  Duration scan_cost_{};
};

}  // namespace farheap
