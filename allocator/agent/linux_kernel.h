#pragma once

#include "allocator/agent/agent_kernel.h"
#include "allocator/agent/futex_lock.h"

namespace farheap {

class LinuxKernel final : public AgentKernel {
 public:
  LinuxKernel(FutexLock& mapping_lock, int userfault, int pager_pipe, int tid, AgentChannel& channel,
              bool dumps_are_piped);

  long Move(UffdMove& move) override;
  long Mark(uffdio_writeprotect& mark) override;
  void Unshare(ByteRange pages) override;
  void FaultForWriting(ByteRange pages) override;
  bool OpenStaging(std::byte* area, bool executable) override;
  bool EmptyStaging(std::byte* area) override;
  void CloseExecutableStaging(std::byte* area) override;
  long WriteProtect(ByteRange pages) override;
  long Read(ByteRange pages, std::byte* into) override;
  void Drop(ByteRange pages) override;
  bool TryLockMappings() override;
  void UnlockMappings() override { mapping_lock_.Unlock(); }
  void WatchPager(bool on) override;
  void Yield() override { RawSyscall(SYS_sched_yield); }
  void ForbidDumps() override;

 private:
  FutexLock& mapping_lock_;
  int userfault_;
  int pager_pipe_;
  int tid_;
  AgentChannel& channel_;
  bool dumps_are_piped_;
};

}  // namespace farheap
