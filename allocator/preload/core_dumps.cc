#include "allocator/preload/core_dumps.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "allocator/preload/next.h"
#include "allocator/runtime/mappings.h"
#include "allocator/runtime/process.h"
#include "pager/protocol/core_limit.h"

namespace farheap {
namespace {

constexpr int kDumpingSignals[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
                                   SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ};

constinit Next<int(int, const struct sigaction*, struct sigaction*)> next_sigaction("sigaction");
constinit Onward onward_getrlimit("getrlimit");
constinit Onward onward_getrlimit64("getrlimit64");
constinit Onward onward_setrlimit("setrlimit");
constinit Onward onward_setrlimit64("setrlimit64");
constinit Onward onward_prlimit("prlimit");
constinit Onward onward_prlimit64("prlimit64");
bool fetching = false;
// The soft limit as the program knows it.
std::atomic<rlim_t> known_limit = 0;

CoreLimit OwnLimit() { return {known_limit, this_process.job().facts().core_limit.piped}; }

// Other threads that crash meanwhile wait for the lock, and nothing leaves again while the process dies.
bool FetchAllPages() {
  if (!this_process.attached()) return true;
  if (!this_process.owned()) return false;
  const ProcessLock lock;
  int error = this_process.link().Ask(RequestKind::kCheckRoom);
  if (error == 0) error = this_process.link().Ask(RequestKind::kPageInAll);
  if (error == 0 || !this_process.attached()) return true;
  this_process.Warn(" leaves no core dump: ", error == ENOMEM
                                                  ? "its far pages would not fit under its memory limit"
                                                  : "it has no agent to fetch its far pages");
  return false;
}

void FetchAndRaise(int number, siginfo_t* about, void* /*context*/) {
  if (const CoreLimit limit = OwnLimit(); limit.MayDump(CoreLimit::Read(0)))
    FetchAllPages() ? limit.Allow(0) : limit.Forbid(0);
  const struct sigaction by_default {};
  next_sigaction.get()(number, &by_default, nullptr);
  // The signal comes when this returns, so the dump shows where it first did.
  RawSyscall(SYS_rt_tgsigqueueinfo, RawSyscall(SYS_getpid), RawSyscall(SYS_gettid), number, about);
}

int ChangeLimit(Onward& onward, const Arguments& a, pid_t pid, int resource, const rlimit* wanted,
                rlimit* old) {
  const long result =
      onward.replaced() ? onward(SYS_prlimit64, a) : RawSyscall(SYS_prlimit64, pid, resource, wanted, old);
  if (result != 0 || resource != RLIMIT_CORE || (pid != 0 && pid != RawSyscall(SYS_getpid)))
    return static_cast<int>(WithErrno(result));
  if (old != nullptr) old->rlim_cur = OwnLimit().Intended(*old);
  if (wanted == nullptr) return 0;
  known_limit = CoreLimit::Read(0).rlim_cur;
  if (this_process.attached()) OwnLimit().Forbid(0);
  return 0;
}

int GetLimit(Onward& onward, int resource, void* old) {
  return ChangeLimit(onward, {resource, SyscallWord(old)}, 0, resource, nullptr, static_cast<rlimit*>(old));
}

int SetLimit(Onward& onward, int resource, const void* wanted) {
  return ChangeLimit(onward, {resource, SyscallWord(wanted)}, 0, resource, static_cast<const rlimit*>(wanted),
                     nullptr);
}

int SwapLimit(Onward& onward, pid_t pid, int resource, const void* wanted, void* old) {
  return ChangeLimit(onward, {pid, resource, SyscallWord(wanted), SyscallWord(old)}, pid, resource,
                     static_cast<const rlimit*>(wanted), static_cast<rlimit*>(old));
}

}  // namespace

bool IsDumpHandler(void (*handler)(int)) {
  return reinterpret_cast<void*>(handler) == reinterpret_cast<void*>(FetchAndRaise);
}

void CatchIfItDumps(int number) {
  struct sigaction action {};
  if (!fetching || std::ranges::count(kDumpingSignals, number) == 0 ||
      next_sigaction.get()(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL)
    return;
  action.sa_sigaction = FetchAndRaise;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigfillset(&action.sa_mask);
  next_sigaction.get()(number, &action, nullptr);
}

void PrepareForDumps() {
  const JobSetup& job = this_process.job();
  if (!job.known()) return;
  // The limit may come from a paged parent.
  known_limit = job.facts().core_limit.Intended(CoreLimit::Read(0));
  if (!this_process.attached()) OwnLimit().Allow(0);
  // The kernel drops a signal to process 1 unless there is a handler for it.
  fetching = !job.TurnsOff("fetch-before-dump") && RawSyscall(SYS_getpid) != 1;
  for (const int number : kDumpingSignals) CatchIfItDumps(number);
}

void StopFetchingBeforeDumps() {
  if (!std::exchange(fetching, false)) return;
  const struct sigaction by_default {};
  for (const int number : kDumpingSignals) {
    struct sigaction action {};
    if (next_sigaction.get()(number, nullptr, &action) == 0 && IsDumpHandler(action.sa_handler))
      next_sigaction.get()(number, &by_default, nullptr);
  }
}

}  // namespace farheap

extern "C" {

int getrlimit(int resource, rlimit* old) noexcept {
  return farheap::GetLimit(farheap::onward_getrlimit, resource, old);
}
int getrlimit64(int resource, rlimit64* old) noexcept {
  return farheap::GetLimit(farheap::onward_getrlimit64, resource, old);
}
int setrlimit(int resource, const rlimit* wanted) noexcept {
  return farheap::SetLimit(farheap::onward_setrlimit, resource, wanted);
}
int setrlimit64(int resource, const rlimit64* wanted) noexcept {
  return farheap::SetLimit(farheap::onward_setrlimit64, resource, wanted);
}
int prlimit(pid_t pid, __rlimit_resource resource, const rlimit* wanted, rlimit* old) noexcept {
  return farheap::SwapLimit(farheap::onward_prlimit, pid, resource, wanted, old);
}
int prlimit64(pid_t pid, __rlimit_resource resource, const rlimit64* wanted, rlimit64* old) noexcept {
  return farheap::SwapLimit(farheap::onward_prlimit64, pid, resource, wanted, old);
}
}
