#include "allocator/agent/userfault_hold.h"

#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "common/arch/raw_syscall.h"
#include "pager/protocol/own_addresses.h"

namespace farheap {
namespace {

// The kernel takes no address for a ring, and does not move one. But it puts a mapping that is long enough
// below all of the program's, and only the first page has to stay.
HoldingRing MapFirstPage(long ring) {
  for (const uint64_t size : {kOwnDistance / 2, kPageSize}) {
    const long address = RawSyscall(SYS_mmap, 0, size, PROT_NONE, MAP_SHARED, ring, IORING_OFF_SQES);
    if (SyscallFailed(address)) continue;
    if (size > kPageSize) RawSyscall(SYS_munmap, address + kPageSize, size - kPageSize);
    return {static_cast<uint64_t>(address), size > kPageSize};
  }
  return {};
}

}  // namespace

long UserfaultHold::Prepare(bool fresh, bool filter_allows_ring) {
  if (fresh) UnmapRing();
  if (fresh && (filter_allows_ring || RawSyscall(SYS_prctl, PR_GET_SECCOMP) == 0)) MapRing();
  return ring_.address != 0 ? 0 : MapAioContext();
}

// An io_uring keeps its registered files open for as long as any process has it mapped.
void UserfaultHold::MapRing() {
  io_uring_params parameters{};
  const long ring = RawSyscall(SYS_io_uring_setup, 1, &parameters);
  long result = ring < 0
                    ? ring
                    : RawSyscall(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, sockets_.data());
  if (result == 0)
    result = RawSyscall(SYS_io_uring_register, ring, IORING_REGISTER_FILES, sockets_.data(), 1);
  if (result == 0) ring_ = MapFirstPage(ring);
  RawSyscall(SYS_close, ring);
  if (ring_.address != 0) return;
  for (int& socket : sockets_) {
    RawSyscall(SYS_close, socket);
    socket = -1;
  }
}

void UserfaultHold::UnmapRing() {
  if (ring_.apart) RawSyscall(SYS_munmap, ring_.address, kPageSize);
  ring_ = {};
}

void UserfaultHold::EmptyNewSocket() const {
  // With no room for them, the kernel closes a message's descriptors.
  for (char byte = 0; RawSyscall(SYS_recvfrom, sockets_[0], &byte, 1, MSG_DONTWAIT, nullptr, nullptr) > 0;) {
  }
}

// An AIO context lasts as long as the address space, so it serves a vfork child, but no child of a fork.
long UserfaultHold::MapAioContext() {
  if (const long error = RawSyscall(SYS_io_setup, 1, &aio_context_); error != 0) return error;
  // A context's name is the address of its ring: a header, whose second word counts the events after it.
  const size_t size =
      RoundUpToPage((reinterpret_cast<const uint32_t*>(aio_context_)[1] + 1) * sizeof(io_event));
  if (size <= aio_pages_.size() &&
      !SyscallFailed(
          RawSyscall(SYS_mremap, aio_context_, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, aio_pages_.data())))
    aio_context_ = reinterpret_cast<uintptr_t>(aio_pages_.data());
  RawSyscall(SYS_madvise, aio_context_, size, MADV_DONTFORK);
  return 0;
}

long UserfaultHold::Hold(int userfault, bool held_by_ring) {
  if (held_by_ring) return 0;
  if (const long error = aio_context_ == 0 ? MapAioContext() : 0; error != 0) return error;
  // It waits for no event, so it never completes.
  iocb poll{.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = static_cast<uint32_t>(userfault)};
  iocb* requests[] = {&poll};
  const long submitted = RawSyscall(SYS_io_submit, aio_context_, 1, requests);
  return submitted < 0 ? submitted : 0;
}

void UserfaultHold::Release() const {
  if (aio_context_ != 0) RawSyscall(SYS_io_destroy, aio_context_);
}

}  // namespace farheap
