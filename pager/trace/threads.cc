#include "pager/trace/threads.h"

#include <linux/limits.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "common/os/proc_files.h"
#include "pager/protocol/channel.h"

namespace farheap {
namespace {

constexpr int kLooksAtRunningThread = 10;

// A thread that runs may be inside a call of any kind.
enum class Harm : uint8_t { kNone, kTimeoutRestarts, kRunning, kCutShort };

Harm HarmOfStop(const SystemCallState& call) {
  if (!call.known || call.number < 0) return Harm::kRunning;
  const auto is = [&](std::initializer_list<long> numbers) {
    return std::ranges::count(numbers, call.number) > 0;
  };
  const auto waits_for_all = [&](size_t flags) { return (call.arguments[flags] & MSG_WAITALL) != 0; };
  // These return what they have done so far.
  if ((is({SYS_write, SYS_sendto}) && call.arguments[2] > PIPE_BUF) ||
      is({SYS_writev, SYS_sendmsg, SYS_sendmmsg, SYS_sendfile, SYS_recvmmsg}) ||
      (is({SYS_recvfrom}) && waits_for_all(3)) || (is({SYS_recvmsg}) && waits_for_all(2)))
    return Harm::kCutShort;
  return is({SYS_futex, SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_poll, SYS_ppoll,
             SYS_select, SYS_pselect6, SYS_wait4, SYS_waitid, SYS_pause, SYS_rt_sigsuspend})
             ? Harm::kNone
             : Harm::kTimeoutRestarts;
}

// Nothing if the thread has ended.
std::optional<Duration> ProcessorTimeOf(pid_t pid, pid_t tid) {
  const std::optional<ProcessStat> thread = ProcessStat::Read(pid, tid);
  if (!thread || thread->state == 'Z') return std::nullopt;
  return std::chrono::milliseconds(thread->cpu_ticks * 1000 / static_cast<uint64_t>(sysconf(_SC_CLK_TCK)));
}

}  // namespace

std::optional<pid_t> ChooseThreadToStop(pid_t pid) {
  std::optional<pid_t> best;
  Harm least = Harm::kCutShort;
  for (const pid_t tid : ListThreads(pid)) {
    const std::optional<ProcessStat> thread = ProcessStat::Read(pid, tid);
    // The kernel's io_uring workers never return to the program.
    if (!thread || (thread->state != 'R' && thread->state != 'S') || thread->name.starts_with("iou-"))
      continue;
    const Harm harm = HarmOfStop(SystemCallState::Read(pid, tid));
    if (harm < least) best = tid;
    least = std::min(least, harm);
    if (least == Harm::kNone) break;
  }
  // A thread in a long transfer waits now and then, and that is the only sign of it.
  for (int look = 0; least == Harm::kRunning && look < kLooksAtRunningThread; ++look) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    if (HarmOfStop(SystemCallState::Read(pid, best.value_or(0))) == Harm::kCutShort) return std::nullopt;
  }
  return best;
}

bool HasAgent(pid_t pid) {
  return std::ranges::any_of(
      ListThreads(pid), [&](pid_t tid) { return ProcDirectory::Of(pid, tid).Name() == kAgentThreadName; });
}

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
