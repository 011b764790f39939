#include "allocator/preload/core_dumps.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <charconv>
#include <csignal>

#include "allocator/preload/loader/next.h"
#include "allocator/runtime/mappings.h"
#include "allocator/runtime/process.h"
#include "allocator/runtime/sandbox.h"
#include "pager/protocol/core_limit.h"

namespace farheap {
namespace {

constexpr int kDumpingSignals[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
                                   SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ};

constinit Next<int(int, const struct sigaction*, struct sigaction*)> next_sigaction("sigaction");
constinit Next<void()> next_abort("abort");
constinit Onward onward_getrlimit("getrlimit");
constinit Onward onward_getrlimit64("getrlimit64");
constinit Onward onward_setrlimit("setrlimit");
constinit Onward onward_setrlimit64("setrlimit64");
constinit Onward onward_prlimit("prlimit");
constinit Onward onward_prlimit64("prlimit64");
bool fetching = false;
std::atomic<long> crashed_pid = 0;

CoreLimit OwnLimit() {
  CoreLimit limit = this_process.job().facts().core_limit;
  // Somebody may have raised it from outside, which the pager has then undone.
  const AgentChannel* channel = this_process.link().channel();
  if (channel != nullptr && channel->replaced_core_limit != kNoDump)
    limit.known = channel->replaced_core_limit;
  return limit;
}

// Without farheap a crash ends the other threads at once. They are sent the signal by which the C library
// cancels threads, because it lets no program block that one or wait for it.
void StopOtherThreads(int number) {
  constexpr int kCancelSignal = 32;
  // The kernel's struct sigaction, which begins with the handler.
  uintptr_t action[4];
  if (RawSyscall(SYS_rt_sigaction, number, nullptr, action, sizeof(uint64_t)) != 0) return;
  action[0] = reinterpret_cast<uintptr_t>(WaitIfCrashed);
  if (RawSyscall(SYS_rt_sigaction, kCancelSignal, action, nullptr, sizeof(uint64_t)) != 0) return;
  const long pid = RawSyscall(SYS_getpid);
  const long own = RawSyscall(SYS_gettid);
  const long threads =
      RawSyscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  alignas(dirent64) char entries[256];
  for (long size = 0; (size = RawSyscall(SYS_getdents64, threads, entries, sizeof entries)) > 0;) {
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
      const std::string_view name = entry->d_name;
      long tid = 0;
      std::from_chars(name.begin(), name.end(), tid);
      if (tid != 0 && tid != own) RawSyscall(SYS_tgkill, pid, tid, kCancelSignal);
      at += entry->d_reclen;
    }
  }
}

// No page is evicted again while the process dies.
bool FetchAllPages(int number) {
  if (!this_process.attached()) return true;
  if (!this_process.owned()) return false;
  if (const long pid = RawSyscall(SYS_getpid); crashed_pid.exchange(pid) == pid) WaitIfCrashed();
  StopOtherThreads(number);
  const ProcessLock lock;
  int error = this_process.link().Ask(RequestKind::kCheckRoom);
  if (error == 0) error = this_process.link().Ask(RequestKind::kPageInAll);
  if (error == 0 || !this_process.attached()) return true;
  this_process.Warn(" leaves no core dump: ", error == ENOMEM
                                                  ? "its far pages would not fit under its memory limit"
                                                  : "it has no agent to fetch its far pages");
  return false;
}

void FetchAndRaise(int number, siginfo_t* about, void* context) {
  if (OwnLimit().MayDump(CoreLimit::Read(0))) {
    if (FetchAllPages(number)) {
      OwnLimit().Allow(0);
    } else {
      OwnLimit().Forbid();
    }
  }
  const struct sigaction by_default{};
  next_sigaction.get()(number, &by_default, nullptr);
  // The signal comes when this returns, so the dump shows where it first did. It may have come in a call that
  // unblocks it only for a while, such as ppoll.
  sigdelset(&static_cast<ucontext_t*>(context)->uc_sigmask, number);
  const long pid = RawSyscall(SYS_getpid);
  const long tid = RawSyscall(SYS_gettid);
  // A seccomp filter may refuse the rarer calls.
  if (RawSyscall(SYS_rt_tgsigqueueinfo, pid, tid, number, about) != 0 &&
      RawSyscall(SYS_tgkill, pid, tid, number) != 0)
    RawSyscall(SYS_kill, pid, number);
}

// From glibc 2.41 on, abort resets the handler before it unblocks the signal.
[[noreturn]] void Abort() {
  const uint64_t signals = 1 << (SIGABRT - 1);
  struct sigaction action{};
  if (fetching && next_sigaction.get()(SIGABRT, nullptr, &action) == 0 && IsDumpHandler(action.sa_handler))
    RawSyscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &signals, nullptr, sizeof signals);
  next_abort.get()();
  __builtin_trap();
}

int ChangeLimit(Onward& onward, const Arguments& a, pid_t pid, int resource, const rlimit* wanted,
                rlimit* old) {
  const long result =
      onward.replaced() ? onward(SYS_prlimit64, a) : RawSyscall(SYS_prlimit64, pid, resource, wanted, old);
  if (result == 0) AfterLimitCall(pid, resource, wanted != nullptr, old);
  return static_cast<int>(WithErrno(result));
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

void AfterLimitCall(pid_t pid, int resource, bool changed, rlimit* old) {
  if (resource != RLIMIT_CORE || !this_process.job().known() || (pid != 0 && pid != RawSyscall(SYS_getpid)))
    return;
  if (old != nullptr) old->rlim_cur = OwnLimit().Intended(*old);
  // A vfork child shares its parent's record, and is about to execute a program.
  if (!changed || (MayCall(ExtraCall::kGetPid) && this_process.attached() && !this_process.owned() &&
                   !this_process.agentless()))
    return;
  const rlim_t limit = CoreLimit::Read(0).rlim_cur;
  this_process.job().PassOnCoreLimit(limit);
  if (AgentChannel* channel = this_process.link().channel()) channel->replaced_core_limit = limit;
  if (this_process.attached()) OwnLimit().Forbid();
}

void WaitIfCrashed() {
  // A child that was forked meanwhile is another process.
  if (crashed_pid == 0 || crashed_pid != RawSyscall(SYS_getpid)) return;
  for (uint32_t never = 0;;) RawSyscall(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, nullptr);
}

bool IsDumpHandler(void (*handler)(int)) {
  return reinterpret_cast<void*>(handler) == reinterpret_cast<void*>(FetchAndRaise);
}

void CatchIfItDumps(int number) {
  struct sigaction action{};
  if (!fetching || std::ranges::count(kDumpingSignals, number) == 0 ||
      next_sigaction.get()(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL)
    return;
  action.sa_sigaction = FetchAndRaise;
  action.sa_flags = SA_SIGINFO;
  // These two may mean that the stack has overflowed. The others stay off the alternate stack, which may be
  // too small.
  if (number == SIGSEGV || number == SIGBUS) action.sa_flags |= SA_ONSTACK;
  sigfillset(&action.sa_mask);
  next_sigaction.get()(number, &action, nullptr);
}

void PrepareForDumps() {
  JobSetup& job = this_process.job();
  if (!job.known()) return;
  // The limit may come from a paged parent.
  job.PassOnCoreLimit(OwnLimit().Intended(CoreLimit::Read(0)));
  if (!this_process.attached()) OwnLimit().Allow(0);
  // The kernel drops a signal to process 1 unless there is a handler for it.
  fetching = !job.TurnsOff("fetch-before-dump") && RawSyscall(SYS_getpid) != 1;
  for (const int number : kDumpingSignals) CatchIfItDumps(number);
}

void StopFetchingBeforeDumps() {
  if (!std::exchange(fetching, false)) return;
  const struct sigaction by_default{};
  for (const int number : kDumpingSignals) {
    struct sigaction action{};
    if (next_sigaction.get()(number, nullptr, &action) == 0 && IsDumpHandler(action.sa_handler))
      next_sigaction.get()(number, &by_default, nullptr);
  }
}

}  // namespace farheap

extern "C" {

void abort() noexcept { farheap::Abort(); }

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
