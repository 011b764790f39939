#include "cli/commands/job/attach_command.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "cli/commands/command.h"
#include "cli/commands/job/fetch_command.h"
#include "cli/commands/job/start_pager.h"
#include "cli/status/target.h"
#include "common/base/format.h"
#include "common/base/log.h"
#include "common/os/cgroup_tree.h"
#include "common/os/poller.h"
#include "common/os/proc_files.h"
#include "common/text/progress.h"
#include "common/text/size.h"
#include "common/text/text.h"
#include "host/jobs/detach_mark.h"
#include "pager/daemon/settings.h"
#include "pager/linux/proc/process_scan.h"
#include "pager/protocol/launch.h"
#include "pager/trace/refusals.h"

namespace farheap {
namespace {

// What is to be attached.
struct Subject {
  pid_t pid = 0;
  std::string entry;  // For kEntryVariable.
  std::string name;   // For messages.
};

// The pager finds out which processes of a tree have to be refused.
Status CheckProcess(pid_t pid, bool tree) {
  const std::optional<uint64_t> process = ProcDirectory::Of(pid).Status().Number("Tgid");
  if (!process) return Error{"there is no such process; check the number with 'ps'"};
  if (*process != static_cast<uint64_t>(pid))
    return Error{Format("it is a thread; give its process, {}", *process)};
  if (Status other = CheckNotFarheap(pid); !other) return other;
  if (!tree) {
    const Result<ProcessMemory> memory = ProcessMemory::Open(pid);
    if (!memory) return memory.error();
    if (Status attachable = CheckAttachable(pid, *memory); !attachable) return attachable;
  }
  if (const std::optional<pid_t> job = FindJobThatLists(pid))
    return Error{Format(
        "it is in job {} already; change that with 'farheap resize', or end it with 'farheap detach'", *job)};
  return {};
}

Result<Subject> SubjectOf(pid_t pid, bool tree) {
  if (const Status checked = CheckProcess(pid, tree); !checked)
    return Error{Format("cannot attach to {}: {}", pid, checked.error().message)};
  return Subject{pid, tree ? kRunningTree : kRunningCommand, std::to_string(pid)};
}

Result<Subject> SubjectOf(const Result<CgroupTree>& cgroup) {
  if (!cgroup) return cgroup.error();
  const std::optional<ProcessStat> oldest = cgroup->OldestProcess();
  if (!oldest) return Error{Format("cannot attach to {}: it has no process; start one first", cgroup->name)};
  if (const std::optional<Report> job = FindJobOfCgroup(*cgroup)) {
    return Error{
        Format("cannot attach to {}: job {} has {} already; change that with 'farheap resize', or end it "
               "with 'farheap detach'",
               cgroup->name, job->pid, job->cgroup)};
  }
  return Subject{oldest->pid, cgroup->directory, cgroup->name};
}

// Whether the process has forked children that still run its program.
bool HasWorkers(pid_t pid) {
  const uint64_t stack = ProcessStat::Read(pid).value_or(ProcessStat()).stack_start;
  return std::ranges::any_of(ListProcesses(), [&](pid_t other) {
    const std::optional<ProcessStat> child = ProcessStat::Read(other);
    return child && child->parent == pid && child->stack_start == stack;
  });
}

// Shows the pages leaving, for as long as they do.
void ShowEviction(pid_t pid) {
  Progress progress("paging out");
  uint64_t total = 0;
  uint64_t least = UINT64_MAX;
  for (Time moved_at = Clock::now(); Clock::now() - moved_at < std::chrono::seconds(1);) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const Result<JobInfo> job = FindJob(pid, kReplyTimeout);
    if (!job || job->report.pending_bytes == 0) return;
    const uint64_t left = job->report.pending_bytes;
    if (left < least || left > total) moved_at = Clock::now();
    least = left > total ? left : std::min(least, left);
    total = std::max(total, left);
    progress.Update(total - left, total);
  }
}

}  // namespace

int AttachCommand(std::span<const std::string> args) {
  JobSettings settings;
  Flags flags(
      "farheap attach",
      "(PID [--tree] | --cgroup PATH | --unit NAME) (--local SIZE | --pool NAME) [--server URL]... [FLAG]...",
      "Makes a job of the running process PID and its later descendants, or of a whole service,\n"
      "with at most SIZE of their memory on this host. It needs Linux 6.8, and the right to trace them.");
  AddJobFlags(flags, settings);
  flags.UseVariables();
  bool tree = false;
  std::string cgroup;
  std::string unit;
  flags.Switch("tree", "also take the descendants that PID has already", tree);
  flags.Value("cgroup", "PATH", "take every process in and below this cgroup, now and later",
              StoreInto(cgroup));
  flags.Value("unit", "NAME", "the same for the cgroup of a systemd unit", StoreInto(unit));
  flags.Positionals(0, 1, "the process's PID");
  flags.Example("Page a process that is about to outgrow this host",
                "sudo farheap attach 4242 --local 8G --server rdma://donor --key-file key");
  flags.Example(
      "Take the cold memory of a service",
      "sudo farheap attach --unit redis --local 8G --max-stall 1% --server rdma://donor --key-file key");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;
  const bool by_pid = !flags.positionals().empty();
  if (int{by_pid} + int{flags.Given("cgroup")} + int{flags.Given("unit")} != 1 || (tree && !by_pid))
    return Fail({"give the process's PID, or else one of --cgroup and --unit; see 'farheap attach --help'"},
                kExitUsage);
  const Result<pid_t> pid = by_pid ? ParsePid(flags.positionals()[0]) : 0;
  if (!pid) return Fail(pid.error(), kExitUsage);
  Result<std::vector<std::string>> job_flags = CheckJobFlags(flags, settings);
  if (!job_flags) return Fail(job_flags.error(), kExitUsage);
  std::erase_if(*job_flags, [](const std::string& word) {
    return word.starts_with("--tree") || word.starts_with("--cgroup=") || word.starts_with("--unit=");
  });

  const Result<Subject> subject =
      by_pid ? SubjectOf(*pid, tree)
             : SubjectOf(flags.Given("unit") ? CgroupTree::OfUnit(unit) : CgroupTree::Find(cgroup));
  if (!subject) return Fail(subject.error());
  const bool leaves_workers = by_pid && !tree && HasWorkers(*pid);
  const Result<std::string> refusals =
      StartPager(*job_flags, subject->pid, ProcDirectory::Of(subject->pid).Name(), subject->entry.c_str());
  if (!refusals) return Fail({Format("cannot attach to {}: {}", subject->name, refusals.error().message)});
  for (const std::string_view refusal : Split(*refusals, kNextRefusal)) Log(refusal);
  const int printed = Print(
      Format("{1} is being paged. 'farheap status {0}' shows it, and 'farheap detach {0}' ends that.\n{2}",
             subject->pid, Printable((by_pid ? "Process " : "Cgroup ") + subject->name),
             leaves_workers ? "Its children stay outside the job, and keep the pages that they share with "
                              "it. To take them too, use --tree.\n"
                            : ""));
  if (IsTerminal(STDERR_FILENO)) ShowEviction(subject->pid);
  return printed;
}

int DetachCommand(std::span<const std::string> args) {
  Flags flags("farheap detach", "PID",
              "Brings home every page of the job that has process PID, frees its far memory and ends its\n"
              "pager. The processes run on. It changes nothing if the pages would not fit.");
  flags.Positionals(1, 1, "the job's PID");
  flags.Example("Move a job to other servers",
                "farheap detach 4242 && farheap attach 4242 --local 8G --server rdma://b --key-file key");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;

  const Result<pid_t> pid = ParsePid(flags.positionals()[0]);
  if (!pid) return Fail(pid.error(), kExitUsage);
  const Result<JobInfo> job = FindJob(*pid, kReplyTimeout);
  if (!job) return Fail(job.error());
  const Fd pager = OpenProcess(job->listener);
  const Status fetched = FetchAllPages(*job);
  const Result<CgroupTree> cgroup =
      job->report.scope == "cgroup" ? CgroupTree::Find(job->report.cgroup) : Error{};
  const Status marked = cgroup && fetched ? MarkDetached(*cgroup) : Status();
  // Only root's jobs can be the host service's.
  if (!marked && geteuid() == 0) Log(marked.error().message);
  const Result<Report> answer = fetched ? AskJob(*job, "detach") : fetched.error();
  if (cgroup && fetched && !answer) UnmarkDetached(*cgroup);
  if (!answer) return Fail({Format("cannot detach {}: {}", *pid, answer.error().message)});
  if (pager && !WaitFor(pager.get(), EPOLLIN, Clock::now() + std::chrono::seconds(30)))
    return Fail(
        {Format("every page of {} is home, but its pager has not ended yet; see 'farheap status'", *pid)});
  return Print(
      Format("Job {} has ended, and its processes run on with all their memory local.\n", job->report.pid));
}

}  // namespace farheap
