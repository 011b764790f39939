#include "cli/commands/job/resize_command.h"

#include <thread>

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
#include "pager/daemon/settings.h"

namespace farheap {

namespace {

// See common/net/control.h. The job works out a percentage itself, since that is of its own limit.
std::string RequestFor(const std::vector<std::string>& flags) {
  constexpr std::string_view kLocal = "--local=";
  std::string size;
  std::vector<std::string> others;
  for (const std::string& flag : flags) {
    if (flag.starts_with(kLocal)) {
      size = Trim(flag.substr(kLocal.size()));
    } else {
      others.push_back(flag);
    }
  }
  return "resize " + size + PackFlags(others);
}

}  // namespace

int ResizeCommand(std::span<const std::string> args) {
  Flags flags("farheap resize",
              "PID [--local SIZE | --pool NAME] [--max-stall PERCENT] [--min SIZE] [--weight N]",
              "Changes how the budget of the running job that has process PID is chosen. A flag that is\n"
              "left out keeps its value, except that --local alone also turns --max-stall off.");
  BudgetTerms terms;
  AddBudgetFlags(flags, terms);
  flags.Positionals(1, 1, "the job's PID");
  flags.Example("Give a job more memory", "farheap resize 4242 --local 8G");
  flags.Example("Let it follow its cgroup's limit", "farheap resize 4242 --local auto");
  flags.Example("Take its cold memory", "farheap resize 4242 --max-stall 1% --min 1G");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;
  if (flags.effective().empty())
    return Fail({"--local is missing; give it, or --pool, --max-stall, --min or --weight"}, kExitUsage);
  if (flags.Given("local") && flags.Given("pool"))
    return Fail(ChangeTerms(terms, flags.effective()).error(), kExitUsage);

  const Result<pid_t> pid = ParsePid(flags.positionals()[0]);
  if (!pid) return Fail(pid.error(), kExitUsage);
  const Result<JobInfo> job = FindJob(*pid, kReplyTimeout);
  if (!job) return Fail(job.error());
  Result<Report> answer = AskJob(*job, RequestFor(flags.effective()));
  for (; answer && answer->resizing; answer = AskJob(*job, "resized"))
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  if (!answer) return Fail({"cannot resize " + std::to_string(*pid) + ": " + answer.error().message});
  if (job->report.all_local) Log("that ends 'farheap fetch', so pages may leave again");
  if (!answer->pool.empty())
    return Print(Format("Job {} has taken {}, and has a share of the pool '{}'.\n", job->report.pid,
                        Join(flags.effective(), " "), Printable(answer->pool)));
  if (answer->ceiling_bytes != 0) {
    return Print(
        Format("Job {} may now grow to {}. Under --max-stall its budget follows what it needs, and is {}.\n",
               job->report.pid, FormatSize(answer->ceiling_bytes), FormatSize(answer->budget_bytes)));
  }
  return Print("The budget of job " + std::to_string(job->report.pid) + " is now " +
               FormatSize(answer->budget_bytes) + "; it was " + FormatSize(job->report.budget_bytes) + ".\n");
}

}  // namespace farheap
