// The command waits at its exit until the pager has written --stats, so that the next command finds the file.

#include <sys/socket.h>
#include <unistd.h>

#include "allocator/agent/agent.h"
#include "allocator/preload/core_dumps.h"
#include "allocator/preload/loader/next.h"
#include "allocator/runtime/process.h"
#include "allocator/runtime/sandbox.h"

namespace farheap {
namespace {

constinit Next<void(int)> next_exit("_exit");

void TellPagerOverSocket() {
  const JobCredentials& credentials = this_process.job().credentials();
  const long socket = ConnectToPager(credentials);
  if (socket < 0) return;
  const timeval patience{2, 0};
  RawSyscall(SYS_setsockopt, socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  Welcome never_sent{};
  if (Send(static_cast<int>(socket), AgentHello{kAgentProtocolVersion, 1, credentials.agent_secret}) == 0)
    Receive(static_cast<int>(socket), never_sent);
  RawSyscall(SYS_close, socket);
}

[[gnu::destructor]] void TellPagerOfExit() {
  WaitIfCrashed();
  const uint64_t reporter = this_process.job().facts().reporter;
  if (reporter == 0 || InStrictMode() || !MayCall(ExtraCall::kGetPid) || !MayCall(ExtraCall::kBlockSignals) ||
      std::cmp_not_equal(RawSyscall(SYS_getpid), reporter))
    return;
  // A process attaches before it installs a seccomp filter, so this one has none of its own.
  if (this_process.MayPage() && !this_process.attached()) return TellPagerOverSocket();
  const ProcessLock lock;
  this_process.link().Ask(RequestKind::kWriteStatistics);
}

}  // namespace
}  // namespace farheap

// Shells end by this, which runs no destructor.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the C library's name.
extern "C" void _exit(int status) {
  farheap::TellPagerOfExit();
  farheap::next_exit.get()(status);
  __builtin_unreachable();
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): the C library's name.
extern "C" void _Exit(int status) noexcept { _exit(status); }
