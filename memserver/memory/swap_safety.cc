#include "memserver/memory/swap_safety.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <utility>

namespace farheap::memserver {
namespace {

std::atomic<bool> serves_swap = false;

}  // namespace

void StartServingSwap() {
  if (serves_swap.exchange(true)) return;
  // Under a limit, each later mapping could fail.
  if (rlimit limit{};
      geteuid() == 0 || (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY))
    mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
  KeepThreadFromSwap();
}

void KeepThreadFromSwap() {
  thread_local bool done = false;
  if (!serves_swap || std::exchange(done, true) || prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0) != 0) return;
  // Such a thread cannot free memory by swapping. As a real-time one, it may use some of the kernel's
  // reserve.
  const sched_param lowest{.sched_priority = 1};
  sched_setscheduler(0, SCHED_RR, &lowest);
}

}  // namespace farheap::memserver
