#include "pager/trace/threads.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "common/os/proc_files.h"
#include "pager/linux/proc/process_scan.h"
#include "pager/protocol/channel.h"
#include "pager/trace/interrupted_calls.h"

namespace farheap {
namespace {

constexpr int kLooksAtRunningThread = 10;
constexpr size_t kMostThreadsToStop = 4;

// The pager would have to wait for the end of a long transfer. A thread that is in one waits now and then,
// and that is the only sign of it.
bool IsSeenInUnsafeCall(pid_t pid, pid_t tid) {
  for (int look = 0; look < kLooksAtRunningThread; ++look) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    if (JudgeStop(pid, tid) == HarmOfStop::kUnsafe) return true;
  }
  return false;
}

// Nothing if the thread has ended.
std::optional<Duration> ProcessorTimeOf(pid_t pid, pid_t tid) {
  const std::optional<ProcessStat> thread = ProcessStat::Read(pid, tid);
  if (!thread || thread->state == 'Z') return std::nullopt;
  return std::chrono::milliseconds(thread->cpu_ticks * 1000 / static_cast<uint64_t>(sysconf(_SC_CLK_TCK)));
}

}  // namespace

std::vector<pid_t> ChooseThreadsToStop(pid_t pid) {
  std::multimap<HarmOfStop, pid_t> safe;
  for (const pid_t tid : ListThreads(pid)) {
    const std::optional<ProcessStat> thread = ProcessStat::Read(pid, tid);
    // The kernel's workers never return to the program.
    if (!thread || (thread->state != 'R' && thread->state != 'S') || thread->kernel_worker) continue;
    if (const HarmOfStop harm = JudgeStop(pid, tid); harm != HarmOfStop::kUnsafe) safe.emplace(harm, tid);
    if (safe.count(HarmOfStop::kNone) == kMostThreadsToStop) break;
  }
  std::vector<pid_t> chosen;
  for (const auto& [harm, tid] : safe) {
    if (chosen.size() == kMostThreadsToStop) break;
    if (!chosen.empty() || harm != HarmOfStop::kRunning || !IsSeenInUnsafeCall(pid, tid))
      chosen.push_back(tid);
  }
  return chosen;
}

bool HasAgent(pid_t pid) { return FindThread(pid, kAgentThreadName).has_value(); }

std::vector<PageRange> FindThreadBlocks(pid_t pid) {
  std::vector<PageRange> blocks;
  for (const pid_t tid : ListThreads(pid)) {
    uint64_t robust_list = 0;
    size_t size = 0;
    // In glibc and musl, the list's head is in the middle of a block of under a page.
    if (syscall(SYS_get_robust_list, tid, &robust_list, &size) == 0 && robust_list >= kPageSize)
      blocks.push_back(PagesOf({robust_list - kPageSize / 2, robust_list + kPageSize / 2}));
  }
  return blocks;
}

AdviceWatch::AdviceWatch(pid_t pid, PageCount resident) : pid_(pid) {
  // Dropping a page takes a tenth of this, and the clock that is read has steps of 10 ms.
  const Duration longest = std::chrono::milliseconds(50) + std::chrono::microseconds(resident.value());
  for (const pid_t tid : ListThreads(pid)) {
    if (const std::optional<Duration> used = ProcessorTimeOf(pid, tid)) threads_[tid] = *used + longest;
  }
}

bool AdviceWatch::Over() {
  std::erase_if(threads_, [&](const std::pair<const pid_t, Duration>& thread) {
    const SystemCallState call = SystemCallState::Read(pid_, thread.first);
    const bool advising = call.number == SYS_madvise || call.number == SYS_process_madvise;
    if (call.known && !advising && !ProcDirectory::Of(pid_, thread.first).Name().starts_with("iou-"))
      return true;
    const std::optional<Duration> used = ProcessorTimeOf(pid_, thread.first);
    return !used || *used >= thread.second;
  });
  return threads_.empty();
}

}  // namespace farheap
