#include "allocator/preload/calls/seccomp_calls.h"

#include <sys/mman.h>

#include <csignal>

#include "allocator/heap/jemalloc.h"
#include "allocator/preload/core_dumps.h"
#include "allocator/runtime/descriptors.h"
#include "allocator/runtime/process.h"
#include "allocator/runtime/sandbox.h"
#include "pager/protocol/capabilities.h"
#include "pager/protocol/filter_scan.h"

namespace farheap {
namespace {

using enum ExtraCall;

constexpr std::pair<uint32_t, ExtraCall> kCalls[] = {{SYS_rt_sigprocmask, kBlockSignals},
                                                     {SYS_nanosleep, kSleep},
                                                     {SYS_sched_yield, kYield},
                                                     {SYS_futex, kFutex},
                                                     {SYS_getpid, kGetPid},
                                                     {SYS_msync, kProbeMapping},
                                                     {SYS_munlock, kUnlock},
                                                     {SYS_mremap, kMovePages},
                                                     {SYS_openat, kOpenLog},
                                                     {SYS_poll, kOpenLog},
                                                     {SYS_close, kOpenLog},
                                                     {SYS_access, kAccess},
                                                     {SYS_write, kWrite},
                                                     {SYS_madvise, kOtherAdvice}};

constexpr std::pair<uint32_t, ExtraCall> kAdvice[] = {{MADV_DONTNEED, kDiscard},
                                                      {MADV_UNMERGEABLE, kAdviseFar},
                                                      {MADV_NOHUGEPAGE, kAdviseFar},
                                                      {MADV_DONTFORK, kAdviseFar}};

void ForbidWhatKills(const sock_fprog& filter) {
  for (const auto& [number, call] : kCalls) {
    if (KillsFor(filter, number)) Forbid(call);
  }
  for (const auto& [advice, call] : kAdvice) {
    if (KillsForAdvice(filter, advice)) Forbid(call);
  }
}

// jemalloc reads files and counts processors when it starts.
void StartHeap() { farheap_je_free(farheap_je_malloc(1)); }

}  // namespace

long InstallFilter(long number, const Arguments& a, bool all_threads, Onward& onward) {
  const auto* filter = reinterpret_cast<const sock_fprog*>(a[2]);
  // Programs probe for the call with no filter.
  if (filter == nullptr || filter->filter == nullptr) return onward(number, a);
  StartHeap();
  const bool kills_agents =
      KillsForAny(*filter, kAgentCalls) || (KillsForAny(*filter, kCapabilityCalls) && HasCapabilities());
  if (KillsForAny(*filter, kDumpCalls)) StopFetchingBeforeDumps();
  if (KillsForAny(*filter, kDescriptorCalls)) ForbidExaminingDescriptors();
  const bool kills_threads = KillsThreads(*filter);
  {
    const ProcessLock lock;
    this_process.AttachOrWarn();
    if (kills_threads) this_process.ExpectThreadExit(SIGSYS);
    if (kills_agents) this_process.ForbidNewAgents();
    if (kills_agents || KillsForAny(*filter, kFirstAgentCalls)) this_process.job().PassOnDeadlyFilter();
    if (all_threads && kills_agents) {
      this_process.Warn(" can no longer evict, so it may exceed the budget: ",
                        "its seccomp filter would kill the agent");
    }
  }
  ForbidWhatKills(*filter);
  if (!all_threads) return onward(number, a);
  // The lock is taken only now, so that it does not block signals which it could not unblock again.
  const ProcessLock lock;
  // A filter for all threads would fail on the agent's own. With the agent gone, no fault waits for it.
  return this_process.WithoutAgent([&] { return RawSyscall(number, a[0], a[1], a[2]); });
}

long EnterStrictMode(long number, const Arguments& a, Onward& onward) {
  StartHeap();
  StopFetchingBeforeDumps();
  {
    // The kernel kills only the thread for a forbidden call. A small process need not attach: it cannot grow.
    const ProcessLock lock;
    this_process.ExpectThreadExit(SIGKILL);
  }
  const long result = onward(number, a);
  if (result == 0) NoteStrictMode();
  return result;
}

}  // namespace farheap
