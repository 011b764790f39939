#include "allocator/agent/confine.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "tests/catch.h"
#include <functional>
#include <thread>

#include "common/arch/raw_syscall.h"
#include "common/base/page.h"
#include "pager/protocol/uffd_abi.h"

namespace farheap {
namespace {

// No such descriptors are open, so a call that the filter lets through fails with another error than EPERM.
constexpr AgentHandles kOwn{.socket = 900, .userfault = 901, .log = 902, .pager_pipe = 903};

// On a thread of its own, which the filter does not outlive.
bool ConfinedThreadMay(const std::function<long()>& call) {
  long result = 0;
  std::thread([&] { result = Confine(kOwn, {}) == 0 ? call() : -ENOSYS; }).join();
  REQUIRE(result != -ENOSYS);
  return result != -EPERM;
}

TEST_CASE("A confined thread can make an agent's calls, and only with an agent's arguments") {
  CHECK(ConfinedThreadMay([] { return RawSyscall(SYS_ioctl, kOwn.userfault, UFFDIO_WRITEPROTECT, 0); }));
  CHECK(ConfinedThreadMay([] { return RawSyscall(SYS_fcntl, kOwn.pager_pipe, F_SETFL, 0); }));
  CHECK(ConfinedThreadMay([] { return RawSyscall(SYS_madvise, 0, 0, MADV_DONTNEED); }));
  CHECK(ConfinedThreadMay([] { return RawSyscall(SYS_write, kOwn.log, "", 0); }));

  CHECK_FALSE(ConfinedThreadMay([] { return RawSyscall(SYS_ioctl, kOwn.userfault, UFFDIO_COPY, 0); }));
  CHECK_FALSE(ConfinedThreadMay([] { return RawSyscall(SYS_ioctl, kOwn.log, UFFDIO_WRITEPROTECT, 0); }));
  CHECK_FALSE(ConfinedThreadMay([] { return RawSyscall(SYS_fcntl, kOwn.pager_pipe, F_SETOWN, 0); }));
  CHECK_FALSE(ConfinedThreadMay([] { return RawSyscall(SYS_madvise, 0, 0, MADV_MERGEABLE); }));
  CHECK_FALSE(ConfinedThreadMay([] { return RawSyscall(SYS_write, kOwn.socket, "", 0); }));
  CHECK_FALSE(ConfinedThreadMay([] { return RawSyscall(SYS_sendto, kOwn.log, "", 0, 0, nullptr, 0); }));
  CHECK_FALSE(ConfinedThreadMay([] { return RawSyscall(SYS_mprotect, 0, kPageSize, PROT_READ); }));
  CHECK_FALSE(ConfinedThreadMay([] { return RawSyscall(SYS_io_uring_register, kOwn.log, 0, 0, 0); }));
}

}  // namespace
}  // namespace farheap
