#include "cli/commands/job/fetch_command.h"

#include <csignal>

#include "cli/commands/command.h"
#include "cli/status/target.h"
#include "common/base/format.h"
#include "common/text/flags.h"
#include "common/text/progress.h"

namespace farheap {

Status FetchAllPages(const JobInfo& job) {
  sigset_t interrupts;
  sigemptyset(&interrupts);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&interrupts, signal);
  sigprocmask(SIG_BLOCK, &interrupts, nullptr);
  Progress progress("fetching pages");
  for (uint64_t total = 0;;) {
    const Result<Report> answer = AskJob(job, "fetch");
    if (!answer) return answer.error();
    if (answer->remote_bytes == 0) return {};
    total = std::max(total, answer->remote_bytes);
    progress.Update(total - answer->remote_bytes, total);
    const timespec pause{0, 5'000'000};
    if (sigtimedwait(&interrupts, nullptr, &pause) < 0) continue;
    const Result<Report> resumed = AskJob(job, "resume");
    return resumed ? Error{"interrupted; the job is paged as before", EINTR} : resumed.error();
  }
}

int FetchCommand(std::span<const std::string> args) {
  Flags flags("farheap fetch", "[--resume] PID",
              "Brings home every far page of the job that has process PID, and stops its evictions.\n"
              "Until then a debugger cannot read far pages, and a crash may leave no core dump.");
  bool resume = false;
  flags.Switch("resume", "let the job evict again", resume);
  flags.Positionals(1, 1, "the job's PID");
  flags.Example("Debug a job", "farheap fetch 4242 && gdb -p 4242");
  flags.Example("Go back to its budget", "farheap fetch --resume 4242");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;

  const Result<pid_t> pid = ParsePid(flags.positionals()[0]);
  if (!pid) return Fail(pid.error(), kExitUsage);
  const Result<JobInfo> job = FindJob(*pid, kReplyTimeout);
  if (!job) return Fail(job.error());
  if (resume) {
    const Result<Report> answer = AskJob(*job, "resume");
    if (!answer) return Fail({Format("cannot resume {}: {}", *pid, answer.error().message)});
    return Print(Format("Job {} keeps to its budget again.\n", job->report.pid));
  }
  if (const Status fetched = FetchAllPages(*job); !fetched)
    return Fail({Format("cannot fetch the pages of {}: {}", *pid, fetched.error().message)});
  return Print(
      Format("Every page of job {0} is local, until 'farheap fetch --resume {1}'.\n", job->report.pid, *pid));
}

}  // namespace farheap
