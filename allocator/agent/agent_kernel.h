#pragma once

#include "pager/protocol/channel.h"

namespace farheap {

// What the agent's evictors ask of the kernel. A long is 0 or -errno.
class AgentKernel {
 public:
  virtual long Move(UffdMove& move) = 0;
  // Gives the process its own copy of each readable page that a fork has shared. Write protection stays.
  virtual void Unshare(ByteRange pages) = 0;
  // Makes a write fault on each page.
  virtual void FaultForWriting(ByteRange pages) = 0;
  // Write-protects addresses that have no page, which leaves markers there.
  virtual long Mark(uffdio_writeprotect& mark) = 0;
  // Readies a staging area. A page moves only between mappings of the same protection.
  virtual bool OpenStaging(std::byte* area, bool executable) = 0;
  // Frees its pages. False if it cannot be used until it has been opened again.
  virtual bool EmptyStaging(std::byte* area) = 0;
  virtual void CloseExecutableStaging(std::byte* area) = 0;

  // Fails if the pages are locked.
  virtual long WriteProtect(ByteRange pages) = 0;
  // Fails, rather than crash, on a page that has been made unreadable.
  virtual long Read(ByteRange pages, std::byte* into) = 0;
  virtual void Drop(ByteRange pages) = 0;

  // The lock that the process's mapping calls take. Gives up soon, because its holder may be waiting for
  // room.
  virtual bool TryLockMappings() = 0;
  virtual void UnlockMappings() = 0;
  // An idle agent sees the pager's end on its socket. One that waits for the pager anywhere else would wait
  // for ever, so for that time it has the kernel kill its process when the pipe from the pager closes.
  virtual void WatchPager(bool on) = 0;
  virtual void Yield() = 0;
  // See CoreLimit.
  virtual void ForbidDumps() {}

 protected:
  ~AgentKernel() = default;
};

}  // namespace farheap
