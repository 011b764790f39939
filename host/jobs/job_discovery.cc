#include "host/jobs/job_discovery.h"

#include <fcntl.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <system_error>
#include <thread>

#include "common/net/control.h"
#include "common/os/fd.h"
#include "common/os/proc_files.h"
#include "common/text/number.h"
#include "common/text/text.h"

namespace farheap {
namespace {

// All but `pid` is empty for a process that has ended.
struct ProcessFacts {
  explicit ProcessFacts(pid_t id) : pid(id), pid_namespace(ProcDirectory::Of(id).Namespace("pid")) {
    const ProcFields status = ProcDirectory::Of(id).Status();
    parent = static_cast<pid_t>(status.Number("PPid").value_or(0));
    uids = status.Numbers("Uid");
    nested_pids = status.Numbers("NSpid");
  }

  pid_t pid;
  ino_t pid_namespace;
  pid_t parent = 0;
  std::vector<uint64_t> uids;
  std::vector<uint64_t> nested_pids;  // From this PID namespace inwards.
};

bool Claims(const JobInfo& job, const ProcessFacts& process) {
  // Anybody can open a socket and claim any pid. Only root and the process's own user are believed.
  const bool believable = job.uid == 0 || process.uids.empty() ||
                          std::count(process.uids.begin(), process.uids.end(), job.uid) > 0;
  if (!believable || job.listener == 0) return false;

  // A job in a container reports the pids that it sees there.
  pid_t pid = process.pid;
  if (const ProcessFacts listener(job.listener); listener.nested_pids.size() > 1) {
    if (process.nested_pids.empty() || process.pid_namespace != listener.pid_namespace) return false;
    pid = static_cast<pid_t>(process.nested_pids.back());
  }
  const Report& report = job.report;
  return report.pid == pid || report.pager_pid == static_cast<uint64_t>(pid) ||
         std::ranges::count(report.pids, pid) > 0 || std::ranges::count(report.all_pids, pid) > 0;
}

std::optional<JobInfo> Search(const JobDiscovery& found_jobs, pid_t pid) {
  for (ProcessFacts process(pid); process.pid != 0; process = ProcessFacts(process.parent)) {
    for (const JobInfo& job : found_jobs.jobs) {
      if (Claims(job, process)) return job;
    }
  }
  return {};
}

bool EnterNetworkNamespaceOf(pid_t pid) {
  const ProcDirectory process = ProcDirectory::Of(pid);
  if (process.Namespace("net") == ProcDirectory::Self().Namespace("net")) return false;
  const Fd target = process.Open("ns/net", O_RDONLY);
  return target && setns(target.get(), CLONE_NEWNET) == 0;
}

Error NotFound(pid_t pid, const JobDiscovery& found_jobs) {
  const std::string name = Format("process {}", pid);
  const ProcessFacts process(pid);
  if (process.uids.empty()) return {Format("there is no {}; 'farheap status' lists the jobs", name), ESRCH};
  if (geteuid() != 0 && process.uids[0] != geteuid()) {
    return {name + " belongs to another user, and a job answers only its user and root; use sudo", EACCES};
  }
  if (found_jobs.silent > 0) {
    return {Format("no job that answers has {}; its pager may be stopped or overloaded, so try again", name),
            ETIMEDOUT};
  }
  return {name + " is in no farheap job; 'farheap status' lists the jobs", ESRCH};
}

Result<JobInfo> Ask(const std::string& socket, Duration timeout) {
  const Result<ControlReply> reply = AskControlSocket(socket, "status", timeout);
  if (!reply) return reply.error();
  Result<Report> report = Report::Parse(reply->text);
  if (!report) return report.error();
  return JobInfo{socket, reply->uid, reply->pid, std::move(*report)};
}

// Calls `work` with each index below `count`, on as many threads as can be had, up to a limit.
void InParallel(size_t count, const std::function<void(size_t)>& work) {
  constexpr size_t kMostThreads = 32;
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::jthread> threads;
  try {
    while (threads.size() + 1 < std::min(count, kMostThreads)) threads.emplace_back(take_turns);
  } catch (const std::system_error&) {
    // A container at its limit of tasks still gets an answer, from fewer threads.
  }
  take_turns();
}

}  // namespace

JobDiscovery JobDiscovery::Run(Duration timeout) {
  const std::vector<std::string> sockets = ListControlSockets();
  std::vector<Result<JobInfo>> answers(sockets.size(), Error{});
  InParallel(sockets.size(), [&](size_t i) { answers[i] = Ask(sockets[i], timeout); });
  JobDiscovery found_jobs;
  for (Result<JobInfo>& answer : answers) {
    if (answer) found_jobs.jobs.push_back(std::move(*answer));
    if (!answer && answer.error().code == ETIMEDOUT) ++found_jobs.silent;
  }
  std::ranges::sort(found_jobs.jobs, {},
                    [](const JobInfo& job) { return std::tie(job.report.pid, job.socket); });
  return found_jobs;
}

Result<JobInfo> FindJob(pid_t pid, Duration timeout) {
  const JobDiscovery found_jobs = JobDiscovery::Run(timeout);
  std::optional<JobInfo> found = Search(found_jobs, pid);
  if (!found && !found_jobs.jobs.empty() && found_jobs.silent == 0) {
    // Being asked has made each job look for new processes.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    found = Search(JobDiscovery::Run(timeout), pid);
  }
  if (!found && EnterNetworkNamespaceOf(pid)) found = Search(JobDiscovery::Run(timeout), pid);
  if (!found) return NotFound(pid, found_jobs);
  return std::move(*found);
}

std::optional<pid_t> FindJobThatLists(pid_t pid) {
  for (const JobInfo& job : JobDiscovery::Run(kReplyTimeout).jobs) {
    if (Claims(job, ProcessFacts(pid))) return job.report.pid;
  }
  return std::nullopt;
}

Result<Report> AskJob(const JobInfo& job, std::string_view request) {
  if (job.report.is_mount)
    return Error{"it is a mount, whose local memory is the kernel's page cache", EINVAL};
  const Result<ControlReply> reply = AskControlSocket(job.socket, request, kReplyTimeout);
  if (!reply) return Error{reply.error().message + "; see whether it still runs with 'farheap status'"};
  return Report::Parse(reply->text);
}

}  // namespace farheap
