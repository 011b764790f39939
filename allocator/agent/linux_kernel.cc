#include "allocator/agent/linux_kernel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <csignal>

#include "allocator/agent/agent.h"

namespace farheap {

constexpr size_t kStagingBytes = sizeof(AgentMemory::Staging);

LinuxKernel::LinuxKernel(FutexLock& mapping_lock, int userfault, int pager_pipe, int tid,
                         AgentChannel& channel, bool dumps_are_piped)
    : mapping_lock_(mapping_lock),
      userfault_(userfault),
      pager_pipe_(pager_pipe),
      tid_(tid),
      channel_(channel),
      dumps_are_piped_(dumps_are_piped) {
  RawSyscall(SYS_fcntl, pager_pipe, F_SETOWN, RawSyscall(SYS_getpid));
  RawSyscall(SYS_fcntl, pager_pipe, F_SETSIG, SIGKILL);
}

long LinuxKernel::Move(UffdMove& move) { return RawSyscall(SYS_ioctl, userfault_, kUffdMoveIoctl, &move); }

// This call pins the pages for a moment, and the kernel never pins a page that is still shared.
void LinuxKernel::Unshare(ByteRange pages) {
  char bytes[AgentChannel::kBatch];
  iovec from[AgentChannel::kBatch];
  const size_t count = pages.size() / kPageSize;
  for (size_t i = 0; i < count; ++i) from[i] = {reinterpret_cast<void*>(pages.begin + i * kPageSize), 1};
  const iovec to{bytes, count};
  RawSyscall(SYS_process_vm_readv, tid_, &to, 1, from, count, 0);
}

void LinuxKernel::FaultForWriting(ByteRange pages) {
  RawSyscall(SYS_madvise, pages.begin, pages.size(), MADV_POPULATE_WRITE);
}

bool LinuxKernel::OpenStaging(std::byte* area, bool executable) {
  RawSyscall(SYS_munlock, area, kStagingBytes);
  return (!executable ||
          RawSyscall(SYS_mprotect, area, kStagingBytes, PROT_READ | PROT_WRITE | PROT_EXEC) == 0) &&
         EmptyStaging(area);
}

// While the area is not registered, dropping its pages raises no event.
bool LinuxKernel::EmptyStaging(std::byte* area) {
  uffdio_register request{.range = {reinterpret_cast<uintptr_t>(area), kStagingBytes},
                          .mode = UFFDIO_REGISTER_MODE_WP};
  RawSyscall(SYS_ioctl, userfault_, UFFDIO_UNREGISTER, &request.range);
  return RawSyscall(SYS_madvise, area, kStagingBytes, MADV_DONTNEED) == 0 &&
         RawSyscall(SYS_ioctl, userfault_, UFFDIO_REGISTER, &request) == 0;
}

void LinuxKernel::CloseExecutableStaging(std::byte* area) {
  RawSyscall(SYS_mprotect, area, kStagingBytes, PROT_NONE);
}

long LinuxKernel::WriteProtect(ByteRange pages) {
  // This changes nothing, but fails if the range is locked.
  if (const long error = RawSyscall(SYS_msync, pages.begin, pages.size(), MS_INVALIDATE); error != 0)
    return error;
  uffdio_writeprotect protect{{pages.begin, pages.size()}, UFFDIO_WRITEPROTECT_MODE_WP};
  return Mark(protect);
}

long LinuxKernel::Mark(uffdio_writeprotect& mark) {
  return RawSyscall(SYS_ioctl, userfault_, UFFDIO_WRITEPROTECT, &mark);
}

long LinuxKernel::Read(ByteRange pages, std::byte* into) {
  const iovec to{into, pages.size()};
  const iovec from{reinterpret_cast<void*>(pages.begin), pages.size()};
  return RawSyscall(SYS_process_vm_readv, tid_, &to, 1, &from, 1, 0) == static_cast<long>(pages.size())
             ? 0
             : -EFAULT;
}

void LinuxKernel::Drop(ByteRange pages) { RawSyscall(SYS_madvise, pages.begin, pages.size(), MADV_DONTNEED); }

bool LinuxKernel::TryLockMappings() {
  const timespec patience{0, 2'000'000};
  return mapping_lock_.Lock(&patience);
}

void LinuxKernel::ForbidDumps() {
  if (const rlim_t replaced = CoreLimit{.piped = dumps_are_piped_}.Forbid(); replaced != kNoDump)
    channel_.replaced_core_limit = replaced;
}

void LinuxKernel::WatchPager(bool on) {
  RawSyscall(SYS_fcntl, pager_pipe_, F_SETFL, on ? O_ASYNC : 0);
  pollfd closed{.fd = pager_pipe_};
  if (on && RawSyscall(SYS_poll, &closed, 1, 0) > 0) RawSyscall(SYS_exit_group, kLostPageStatus);
}

}  // namespace farheap
