#include "cli/commands/job/resize_command.h"

#include "cli/commands/command.h"
#include "cli/status/target.h"
#include "common/base/format.h"
#include "common/base/log.h"
#include "common/net/control.h"
#include "common/os/memory_limit.h"
#include "common/text/flags.h"
#include "common/text/size.h"
#include "common/text/text.h"
#include "host/jobs/job_discovery.h"

namespace farheap {

int ResizeCommand(std::span<const std::string> args) {
  Flags flags("farheap resize", "PID --local SIZE",
              "Changes the budget of the running job that has process PID. Under a smaller budget, pages\n"
              "start to leave at once.");
  std::string budget;
  flags.Value("local", "SIZE", "the new budget: a size, a percentage of the job's memory limit, or auto",
              [&budget](std::string_view text) -> Status {
                if (const Result<BudgetSetting> parsed = ParseBudget(text); !parsed) return parsed.error();
                budget = Trim(text);
                return {};
              });
  flags.Require("local");
  flags.Positionals(1, 1, "the job's PID");
  flags.Example("Give a job more memory", "farheap resize 4242 --local 8G");
  flags.Example("Let it follow its cgroup's limit", "farheap resize 4242 --local auto");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;

  const Result<pid_t> pid = ParsePid(flags.positionals()[0]);
  if (!pid) return Fail(pid.error(), kExitUsage);
  const Result<JobInfo> job = FindJob(*pid, kReplyTimeout);
  if (!job) return Fail(job.error());
  // The job works out a percentage itself, since it is a share of the job's limit and not of this process's.
  const Result<Report> answer = AskJob(*job, "resize " + budget);
  if (!answer) return Fail({"cannot resize " + std::to_string(*pid) + ": " + answer.error().message});
  if (job->report.all_local) Log("that ends 'farheap fetch', so pages may leave again");
  if (answer->ceiling_bytes != 0) {
    return Print(
        Format("Job {} may now grow to {}. Under --max-stall its budget follows what it needs, and is {}.\n",
               job->report.pid, FormatSize(answer->ceiling_bytes), FormatSize(answer->budget_bytes)));
  }
  return Print("The budget of job " + std::to_string(job->report.pid) + " is now " +
               FormatSize(answer->budget_bytes) + "; it was " + FormatSize(job->report.budget_bytes) + ".\n");
}

}  // namespace farheap
