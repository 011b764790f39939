#include "swap/own_memory.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <climits>

#include "common/os/proc_files.h"
#include "swap/volume.h"

namespace farheap::swap {
namespace {

// The store's record of a page, and its share of the record of an extent.
constexpr uint64_t kBytesForAPage = 35;
constexpr uint64_t kBytesForTheRest = 3 * kMiB;

}  // namespace

void PrepareHeap() {
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 512 * kKiB);
  pthread_setattr_default_np(&attributes);
}

Status HideFromOomKiller() {
  const Fd score = ProcDirectory::Self().Open("oom_score_adj", O_WRONLY);
  if (write(score.get(), "-1000", 5) == 5) return {};
  return SystemError("cannot hide from the OOM killer", errno, "run it with CAP_SYS_RESOURCE");
}

Status LockMemory(uint64_t pages) {
  // Under a limit, each later mapping could fail.
  const rlimit none{RLIM_INFINITY, RLIM_INFINITY};
  if (setrlimit(RLIMIT_MEMLOCK, &none) != 0 && geteuid() != 0)
    return SystemError("cannot lock its memory", errno, "raise 'ulimit -l'");
  if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
    return SystemError("cannot lock its memory", errno, "free some, or raise 'ulimit -l'");
  void* volatile heap =
      std::malloc(pages * kBytesForAPage + SwapVolume::kMostWaitingBytes + kBytesForTheRest);
  if (heap == nullptr)
    return SystemError("cannot set its memory aside", ENOMEM, "free some, or lower --size");
  std::free(heap);
  return {};
}

Status BecomeFlusher() {
  if (prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0) == 0) return {};
  return SystemError("cannot tell the kernel that it serves swap", errno, "run it with CAP_SYS_RESOURCE");
}

Status BecomeRealTime() {
  const sched_param lowest{.sched_priority = 1};
  if (sched_setscheduler(0, SCHED_RR, &lowest) == 0) return {};
  return SystemError(
      "cannot get real-time priority, so it may lose pages if a link breaks while memory is short", errno,
      "run it with CAP_SYS_NICE, in a cgroup that allows real-time threads");
}

}  // namespace farheap::swap
