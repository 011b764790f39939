#include "host/jobs/job_discovery.h"

#include <fcntl.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>
#include <set>
#include <system_error>
#include <thread>

#include "common/net/control.h"
#include "common/net/socket.h"
#include "common/os/fd.h"
#include "common/os/proc_files.h"
#include "common/text/number.h"
#include "common/text/text.h"

namespace farheap {
namespace {

// All but `pid` is empty for a process that has ended.
struct ProcessFacts {
  explicit ProcessFacts(pid_t id) : pid(id) {
    const ProcFields status = ProcDirectory::Of(id).Status();
    parent = static_cast<pid_t>(status.Number("PPid").value_or(0));
    uids = status.Numbers("Uid");
  }

  pid_t pid;
  pid_t parent = 0;
  std::vector<uint64_t> uids;
};

bool Claims(const JobInfo& job, const ProcessFacts& process) {
  // Anybody can open a socket and claim any pid. Only root and the process's own user are believed.
  const bool believable = job.uid == 0 || process.uids.empty() ||
                          std::count(process.uids.begin(), process.uids.end(), job.uid) > 0;
  if (!believable || job.listener == 0) return false;

  const pid_t pid = process.pid;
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

// Null stands for this process's own, which comes first.
using Networks = std::vector<std::shared_ptr<Fd>>;

Networks NetworksOf(std::span<const pid_t> pids) {
  Networks networks = {nullptr};
  std::set<ino_t> seen = {ProcDirectory::Self().Namespace("net")};
  for (const pid_t pid : geteuid() == 0 ? pids : std::span<const pid_t>()) {
    const ProcDirectory process = ProcDirectory::Of(pid);
    const ino_t number = process.Namespace("net");
    if (seen.contains(number)) continue;
    auto network = std::make_shared<Fd>(process.Open("ns/net", O_RDONLY));
    if (*network && seen.insert(number).second) networks.push_back(std::move(network));
  }
  return networks;
}

Result<ControlReply> AskIn(const JobInfo& job, std::string_view request, Duration timeout) {
  if (!job.network) return AskControlSocket(job.socket, request, timeout);
  Result<ControlReply> reply = Error{};
  const Status entered =
      RunInNetwork(*job.network, [&] { reply = AskControlSocket(job.socket, request, timeout); });
  return entered ? reply : entered.error();
}

// A job in a container reports the pids and the cgroup that it sees there.
void TranslateReports(std::vector<JobInfo>& jobs) {
  std::map<std::pair<ino_t, uint64_t>, pid_t> own_pids;  // By the namespace and the pid there.
  for (JobInfo& job : jobs) {
    if (job.listener == 0) continue;
    const ProcDirectory listener = ProcDirectory::Of(job.listener);
    const bool nested = listener.Status().Numbers("NSpid").size() > 1;
    if (!nested && (!job.report.is_job() || !job.report.cgroup.empty())) continue;
    for (const pid_t pid : nested&& own_pids.empty() ? ListProcesses() : std::vector<pid_t>()) {
      const std::vector<uint64_t> numbers = ProcDirectory::Of(pid).Status().Numbers("NSpid");
      if (numbers.size() > 1) own_pids[{ProcDirectory::Of(pid).Namespace("pid"), numbers.back()}] = pid;
    }
    const ino_t space = listener.Namespace("pid");
    job.report.Translate([&](pid_t pid) { return nested ? own_pids[{space, pid}] : pid; }, job.listener);
  }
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

Result<JobInfo> AskStatus(const JobInfo& job, Duration timeout) {
  const Result<ControlReply> reply = AskIn(job, "status", timeout);
  if (!reply) return reply.error();
  Result<Report> report = Report::Parse(reply->text);
  if (!report) return report.error();
  return JobInfo{job.socket, reply->uid, reply->pid, std::move(*report), job.network};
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

JobDiscovery Discover(const Networks& networks, Duration timeout) {
  std::vector<JobInfo> sockets;
  for (const std::shared_ptr<Fd>& network : networks) {
    const auto list = [&] {
      for (const std::string& name : ListControlSockets())
        sockets.push_back({.socket = name, .network = network});
    };
    network ? void(RunInNetwork(*network, list)) : list();
  }
  std::vector<Result<JobInfo>> answers(sockets.size(), Error{});
  InParallel(sockets.size(), [&](size_t i) { answers[i] = AskStatus(sockets[i], timeout); });

  JobDiscovery found_jobs;
  for (Result<JobInfo>& answer : answers) {
    if (answer) found_jobs.jobs.push_back(std::move(*answer));
    if (!answer && answer.error().code == ETIMEDOUT) ++found_jobs.silent;
  }
  TranslateReports(found_jobs.jobs);
  std::ranges::sort(found_jobs.jobs, {},
                    [](const JobInfo& job) { return std::tie(job.report.pid, job.socket); });
  return found_jobs;
}

}  // namespace

JobDiscovery JobDiscovery::Run(Duration timeout) {
  std::vector<pid_t> daemons = geteuid() == 0 ? ListProcesses() : std::vector<pid_t>();
  std::erase_if(daemons, [](pid_t pid) { return !ProcDirectory::Of(pid).Name().starts_with("farheap"); });
  return Discover(NetworksOf(daemons), timeout);
}

Result<JobInfo> FindJob(pid_t pid, Duration timeout) {
  const JobDiscovery found_jobs = Discover(NetworksOf({&pid, 1}), timeout);
  std::optional<JobInfo> found = Search(found_jobs, pid);
  if (!found && !found_jobs.jobs.empty() && found_jobs.silent == 0) {
    // Being asked has made each job look for new processes.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    found = Search(Discover(NetworksOf({&pid, 1}), timeout), pid);
  }
  if (!found && geteuid() == 0 && found_jobs.silent == 0) found = Search(JobDiscovery::Run(timeout), pid);
  if (!found) return NotFound(pid, found_jobs);
  return std::move(*found);
}

std::optional<pid_t> FindJobThatLists(pid_t pid) {
  for (const JobInfo& job : Discover(NetworksOf({&pid, 1}), kReplyTimeout).jobs) {
    if (Claims(job, ProcessFacts(pid))) return job.report.pid;
  }
  return std::nullopt;
}

std::optional<Report> FindJobOfCgroup(const CgroupTree& cgroup) {
  for (const JobInfo& job : Discover({nullptr}, kReplyTimeout).jobs) {
    if ((job.uid == 0 || job.uid == geteuid()) && job.report.scope == "cgroup" &&
        cgroup.Overlaps(job.report.cgroup))
      return job.report;
  }
  return std::nullopt;
}

Result<Report> AskJob(const JobInfo& job, std::string_view request) {
  if (job.report.kind == Report::Kind::kSwap)
    return Error{"it is a swap device, which SIGTERM turns off", EINVAL};
  if (job.report.kind == Report::Kind::kMount)
    return Error{"it is a mount, whose local memory is the kernel's page cache", EINVAL};
  const Result<ControlReply> reply = AskIn(job, request, kReplyTimeout);
  if (!reply) return Error{reply.error().message + "; see whether it still runs with 'farheap status'"};
  return Report::Parse(reply->text);
}

}  // namespace farheap
