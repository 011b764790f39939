#include "pager/linux/userfault/woken_callers.h"

#include "common/os/proc_files.h"
#include "pager/protocol/channel.h"

namespace farheap {
namespace {

// A cgroup that has used up its share of the processors usually waits for up to 100 ms.
constexpr Duration kLongestWait = std::chrono::milliseconds(200);
// Going back to sleep takes a few microseconds.
constexpr Duration kOtherWork = std::chrono::microseconds(200);

// The processor time of a program's thread that is running or waits for a core. Otherwise nothing.
std::optional<Duration> TimeIfRunning(pid_t pid, pid_t tid) {
  const std::optional<ProcessStat> thread = ProcessStat::Read(pid, tid);
  if (!thread || thread->state != 'R' || thread->name == kAgentThreadName) return std::nullopt;
  return ProcDirectory::Of(pid, tid).RunTime();
}

}  // namespace

void WokenCallers::OnEventRead(bool more_to_read) {
  give_up_at_ = more_to_read ? Clock::now() + kLongestWait : Time();
  running_.reset();
}

bool WokenCallers::AreVisible(pid_t pid) {
  if (Clock::now() >= give_up_at_) return true;
  if (running_) {
    std::erase_if(*running_, [&](const auto& first) {
      const std::optional<Duration> time = TimeIfRunning(pid, first.first);
      return !time || *time - first.second > kOtherWork;
    });
    return running_->empty();
  }
  running_.emplace();
  for (const pid_t tid : ListThreads(pid)) {
    if (const std::optional<Duration> time = TimeIfRunning(pid, tid)) running_->emplace(tid, *time);
  }
  return running_->empty();
}

}  // namespace farheap
