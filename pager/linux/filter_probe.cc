#include "pager/linux/filter_probe.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/arch/raw_syscall.h"
#include "common/os/mapping.h"

namespace farheap {
namespace {

// Filters often look at the first argument, so it is one that farheap uses.
long FirstArgument(uint32_t call) {
  if (call == SYS_clone) return CLONE_THREAD;  // Fails without CLONE_SIGHAND.
  if (call == SYS_socket) return AF_UNIX;
  return call == SYS_prctl ? PR_SET_NAME : 0;
}

[[noreturn]] void MakeEachCall(SystemCallLists lists, const char* volatile& trying) {
  RawSyscall(SYS_prctl, PR_SET_DUMPABLE, 0);
  for (const std::span<const SystemCall> calls : lists) {
    for (const SystemCall& call : calls) {
      if (call.number == SYS_exit || call.number == SYS_exit_group) continue;
      RawSyscall(SYS_close, 0);
      trying = call.name;
      RawSyscall(call.number, FirstArgument(call.number),
                 call.number == SYS_sched_setscheduler ? SCHED_IDLE : 0);
      trying = nullptr;
    }
  }
  while (true) RawSyscall(SYS_exit_group, 0);
}

}  // namespace

std::optional<std::string> FindDeadlyCall(SystemCallLists lists) {
  if (prctl(PR_GET_SECCOMP) <= 0) return std::nullopt;
  const Result<Mapping> shared = Mapping::Shared(-1, sizeof(const char*));
  if (!shared) return std::nullopt;
  auto& trying = *reinterpret_cast<const char* volatile*>(shared->data());
  const long child = RawSyscall(SYS_clone, 0, 0, 0, 0, 0);
  if (child == 0) MakeEachCall(lists, trying);
  while (child > 0 && RawSyscall(SYS_wait4, child, nullptr, __WCLONE, nullptr) == -EINTR) {
  }
  if (trying == nullptr) return std::nullopt;
  return std::string(trying);
}

}  // namespace farheap
