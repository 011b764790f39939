#include "pager/linux/proc/job_members.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "common/base/clock.h"
#include "common/os/proc_files.h"
#include "common/os/proc_maps.h"
#include "common/os/read_file.h"
#include "common/text/text.h"

namespace farheap {
namespace {

// On a host where processes start without pause, there is always one that has not been seen.
constexpr int kMostScans = 4;
// How long a thorough search waits for processes that are in exec.
constexpr Duration kLongestExec = std::chrono::seconds(1);
constexpr size_t kLargestEnvironment = 6 * kMiB;  // The kernel allows no more.

// Pagers are started by processes of jobs, and may have the job's variable.
bool IsFarheapsOwn(const ProcessStat& process) {
  return process.name == "farheap-pager" || process.name == "farheap-keeper" || process.parent == getpid() ||
         process.pid == getppid();
}

}  // namespace

bool IsInOtherJob(const JobCredentials& own, pid_t pid) {
  const std::optional<JobCredentials> other =
      JobCredentials::Parse(ProcDirectory::OfLiveThread(pid).Variable(kJobVariable).value_or(""));
  return other && other->name != own.name && access(other->DetachedPath().c_str(), F_OK) != 0;
}

JobMembers::JobMembers(const JobCredentials& credentials, pid_t command, bool running, JobScope scope)
    : credentials_(credentials), scope_(std::move(scope)) {
  const std::optional<ProcessStat> process = ProcessStat::Read(command);
  if (!process) return;
  started_at_ = process->started_at;
  // The children that a running process has already stay outside the job, unless it is a tree's.
  if (running && !scope_.tree) started_at_ = ProcessStat::Read(getpid()).value_or(*process).started_at;
  members_[command] = *process;
}

std::vector<ProcessStat> JobMembers::Find(bool thorough, const std::function<void()>& between) {
  if (thorough) strangers_.clear();
  const Time end = Clock::now() + kLongestExec;
  for (int scans = 1; Scan(between) && thorough && members_.empty();) {
    if (any_in_exec_ && Clock::now() < end) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    } else if (++scans > kMostScans) {
      break;
    }
  }
  std::vector<ProcessStat> found;
  for (const auto& [pid, process] : members_) found.push_back(process);
  return found;
}

bool JobMembers::Scan(const std::function<void()>& between) {
  if (scope_.cgroup) in_cgroup_ = scope_.cgroup->Processes();
  for (auto member = members_.begin(); member != members_.end();) {
    between();
    const std::optional<ProcessStat> now = ProcessStat::Read(member->first);
    const bool stays = now && now->started_at == member->second.started_at && now->name != "farheap-pager" &&
                       (now->name == member->second.name || !IsInOtherJob(credentials_, now->pid)) &&
                       (!scope_.cgroup || in_cgroup_.contains(now->pid) || HasMark(now->pid));
    if (stays) member->second = *now;
    member = stays ? std::next(member) : members_.erase(member);
  }
  std::set<pid_t> strangers;
  std::vector<ProcessStat> unseen;
  bool any_unseen = false;
  for (const pid_t pid : ListProcesses()) {
    if (members_.contains(pid)) continue;
    strangers.insert(pid);
    if (strangers_.contains(pid) && !in_cgroup_.contains(pid)) continue;
    any_unseen = true;
    between();
    const std::optional<ProcessStat> process = ProcessStat::Read(pid);
    if (process && (process->started_at >= started_at_ || in_cgroup_.contains(pid)) &&
        !IsFarheapsOwn(*process))
      unseen.push_back(*process);
  }
  // Parents come before their children.
  std::ranges::sort(unseen, {},
                    [](const ProcessStat& process) { return std::pair(process.started_at, process.pid); });
  any_in_exec_ = false;
  for (const ProcessStat& process : unseen) {
    between();
    const Verdict verdict = Judge(process);
    if (verdict == Verdict::kStranger) continue;
    // So the next scan looks again at a process that was in exec.
    strangers.erase(process.pid);
    if (verdict == Verdict::kMember) members_[process.pid] = process;
    if (verdict == Verdict::kInExec) any_in_exec_ = true;
  }
  strangers_ = std::move(strangers);
  return any_unseen;
}

JobMembers::Verdict JobMembers::Judge(const ProcessStat& process) const {
  using enum Verdict;
  const pid_t pid = process.pid;
  if (scope_.cgroup && !in_cgroup_.contains(pid)) return HasMark(pid) ? kMember : kStranger;
  if (scope_.cgroup || members_.contains(process.parent))
    return IsInOtherJob(credentials_, pid) ? kStranger : kMember;
  const Result<std::string> read =
      ReadFile(ProcDirectory::OfLiveThread(pid).Path("environ"), kLargestEnvironment);
  const std::string environment = read.value_or("");
  const std::string variable = Format("{}={}", kJobVariable, credentials_.Text().view());
  if (environment.starts_with(variable) || environment.find('\0' + variable) != std::string::npos ||
      HasMark(pid))
    return kMember;
  const std::optional<ProcessStat> now = ProcessStat::Read(pid);
  if (!now) return kStranger;
  // During exec a process shows neither its variable nor its marks.
  if (process.in_exec || now->in_exec || now->stack_start != process.stack_start) return kInExec;
  // Without ASLR, the only sign of an exec that is over by now is that it cut the read short.
  const bool forbidden = !read && read.error().code == EACCES;
  return !forbidden && environment.size() < now->environment_bytes ? kInExec : kStranger;
}

bool JobMembers::HasMark(pid_t pid) const {
  return std::ranges::any_of(ReadMaps(pid), [&](const MapsLine& line) {
    return line.offset == credentials_.MarkOffset() ||
           line.name.find(credentials_.MemoryName().view()) != std::string::npos;
  });
}

}  // namespace farheap
