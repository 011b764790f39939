#include "cli/commands/job/attach_command.h"

#include <unistd.h>

#include <thread>

#include "cli/commands/command.h"
#include "cli/commands/job/fetch_command.h"
#include "cli/commands/job/start_pager.h"
#include "cli/status/target.h"
#include "common/base/format.h"
#include "common/os/poller.h"
#include "common/os/proc_files.h"
#include "common/text/progress.h"
#include "common/text/size.h"
#include "pager/daemon/settings.h"
#include "pager/linux/proc/process_scan.h"
#include "pager/protocol/launch.h"
#include "pager/trace/refusals.h"

namespace farheap {
namespace {

Status CheckProcess(pid_t pid) {
  const std::optional<uint64_t> process = ProcDirectory::Of(pid).Status().Number("Tgid");
  if (!process) return Error{"there is no such process; check the number with 'ps'"};
  if (*process != static_cast<uint64_t>(pid))
    return Error{Format("it is a thread; give its process, {}", *process)};
  const std::string name = ProcDirectory::Of(pid).Name();
  if (name.starts_with("farheap") || name == "memserver")
    return Error{"it is part of farheap, whose own memory has to stay local"};
  const Result<ProcessMemory> memory = ProcessMemory::Open(pid);
  if (!memory) return memory.error();
  if (Status attachable = CheckAttachable(pid, *memory); !attachable) return attachable;
  if (const std::optional<pid_t> job = FindJobThatLists(pid))
    return Error{Format(
        "it is in job {} already; change that with 'farheap resize', or end it with 'farheap detach'", *job)};
  return {};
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
  Flags flags("farheap attach", "PID (--local SIZE | --pool NAME) [--server URL]... [FLAG]...",
              "Makes a job of the running process PID and its later descendants, with at most SIZE of\n"
              "their memory on this host. It needs Linux 6.8, and the right to trace the process.");
  AddJobFlags(flags, settings);
  flags.UseVariables();
  flags.Positionals(1, 1, "the process's PID");
  flags.Example("Page a process that is about to outgrow this host",
                "sudo farheap attach 4242 --local 8G --server rdma://donor --key-file key");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;

  const Result<pid_t> pid = ParsePid(flags.positionals()[0]);
  if (!pid) return Fail(pid.error(), kExitUsage);
  const Result<std::vector<std::string>> job_flags = CheckJobFlags(flags, settings);
  if (!job_flags) return Fail(job_flags.error(), kExitUsage);
  const Status checked = CheckProcess(*pid);
  const Result<std::string> started =
      checked ? StartPager(*job_flags, *pid, ProcDirectory::Of(*pid).Name(), kRunningCommand)
              : checked.error();
  if (!started) return Fail({Format("cannot attach to {}: {}", *pid, started.error().message)});
  const int printed = Print(Format(
      "Process {0} is being paged. 'farheap status {0}' shows it, and 'farheap detach {0}' ends that.\n",
      *pid));
  if (IsTerminal(STDERR_FILENO)) ShowEviction(*pid);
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
  const Result<Report> answer = fetched ? AskJob(*job, "detach") : fetched.error();
  if (!answer) return Fail({Format("cannot detach {}: {}", *pid, answer.error().message)});
  if (pager && !WaitFor(pager.get(), EPOLLIN, Clock::now() + std::chrono::seconds(30)))
    return Fail(
        {Format("every page of {} is home, but its pager has not ended yet; see 'farheap status'", *pid)});
  return Print(
      Format("Job {} has ended, and its processes run on with all their memory local.\n", job->report.pid));
}

}  // namespace farheap
