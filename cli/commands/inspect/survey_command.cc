#include "cli/commands/inspect/survey_command.h"

#include <unistd.h>

#include <set>
#include <thread>

#include "cli/commands/command.h"
#include "cli/status/status_text.h"
#include "cli/status/target.h"
#include "cli/survey/survey.h"
#include "common/base/format.h"
#include "common/base/log.h"
#include "common/base/page.h"
#include "common/text/flags.h"
#include "common/text/json.h"
#include "common/text/number.h"
#include "common/text/size.h"
#include "common/text/table.h"
#include "common/text/text.h"
#include "host/jobs/job_discovery.h"

namespace farheap {
namespace {

constexpr uint64_t kLargeProcess = 64 * kMiB;
constexpr size_t kLongestCommand = 60;

std::string FindingsJson(std::span<const Survey::Finding> findings) {
  Json all = Json::Array();
  for (const Survey::Finding& each : findings) {
    all.Push(Json::Object()
                 .Set("pid", each.pid)
                 .Set("command", each.command)
                 .Set("resident_bytes", each.resident_bytes)
                 .Set("cold_bytes", each.cold_bytes)
                 .Set("cold_shared_bytes", each.cold_shared_bytes)
                 .Set("huge_page_bytes", each.huge_bytes));
  }
  return all.text() + "\n";
}

std::string FindingsText(std::span<const Survey::Finding> findings) {
  if (findings.empty())
    return Format("No process that you may watch has {} or more.\n", FormatSize(kLargeProcess));
  Table table("rrrrrl");
  table.Add({"PID", "RESIDENT", "COLD", "COLD %", "COLD SHARED", "COMMAND"});
  bool shared = false;
  bool huge = false;
  for (const Survey::Finding& each : findings) {
    table.Add({std::to_string(each.pid), FormatSize(each.resident_bytes), FormatSize(each.cold_bytes),
               PercentText(each.cold_bytes, each.resident_bytes), FormatSize(each.cold_shared_bytes),
               Shortened(Trim(Join(each.command, " ")), kLongestCommand)});
    shared = shared || each.cold_shared_bytes > each.cold_bytes / 10;
    huge = huge || each.huge_bytes > each.resident_bytes / 10;
  }
  return table.Text() +
         "\nTo take a process's cold memory, with a SIZE above RESIDENT:\n"
         "  sudo farheap attach PID --local SIZE --max-stall 1% --server URL --key-file FILE\n" +
         (shared ? "That does not take shared memory. For that, see 'farheap swap --help'.\n" : "") +
         (huge ? "More may be cold, because a huge page counts as used if any part of it is.\n" : "");
}

// A job's pager may read the same bits, so each would hide the other's hits.
std::set<pid_t> PagedProcesses() {
  std::set<pid_t> pids;
  for (const JobInfo& job : JobDiscovery::Run(kReplyTimeout).jobs)
    pids.insert(job.report.pids.begin(), job.report.pids.end());
  return pids;
}

Status WatchNamed(Survey& survey, const std::set<pid_t>& pids, const std::set<pid_t>& paged) {
  for (const pid_t pid : pids) {
    if (paged.contains(pid))
      return Error{Format("process {0} is paged already; see 'farheap status {0}'", pid)};
    if (Status watching = survey.Watch(pid); !watching) return watching;
  }
  return {};
}

// Returns how many there are.
size_t WatchLarge(Survey& survey, const std::set<pid_t>& paged) {
  const auto watch = [&](pid_t pid) {
    // A donor's memory is pinned, and its users' reads set no accessed bit.
    const std::string name = ProcDirectory::Of(pid).Name();
    return !paged.contains(pid) && name != "memserver" && name != "farheap-pager" && survey.Watch(pid);
  };
  return static_cast<size_t>(std::ranges::count_if(Survey::LargeProcesses(kLargeProcess), watch));
}

}  // namespace

int SurveyCommand(std::span<const std::string> args) {
  Flags flags("farheap survey", "[--json] [--seconds N] [PID...]",
              "Watches processes, and says how much of each one's memory went unused. It pages nothing.\n"
              "COLD is what went unused, and COLD SHARED the part of that which is shared memory.\n"
              "With no PID it takes every process of 64 MiB or more that you may watch.");
  bool json = false;
  flags.Switch("json", "print JSON", json);
  Duration length = std::chrono::seconds(120);
  flags.Value("seconds", "N", "how long to watch (default: 120)", ParseInto(length, ParseSeconds));
  flags.Positionals(0, SIZE_MAX, "a PID");
  flags.Example("Which services on this host have cold memory?", "sudo farheap survey");
  flags.Example("Watch one for an hour", "sudo farheap survey --seconds 3600 4242");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;
  if (length < std::chrono::seconds(1))
    return Fail({"--seconds is too short to tell anything; give 1 or more"}, kExitUsage);
  std::set<pid_t> named;
  for (const std::string& word : flags.positionals()) {
    const Result<pid_t> pid = ParsePid(word);
    if (!pid) return Fail(pid.error(), kExitUsage);
    named.insert(*pid);
  }

  Survey survey;
  const std::set<pid_t> paged = PagedProcesses();
  if (const Status watching = named.empty() ? Status() : WatchNamed(survey, named, paged); !watching)
    return Fail(watching.error());
  if (const size_t count = named.empty() ? WatchLarge(survey, paged) : named.size(); count > 0) {
    survey.WatchSharers(paged);
    if (isatty(STDERR_FILENO) != 0)
      Log(Format("watching {} {} for {}", count, count == 1 ? "process" : "processes",
                 FormatDuration(length)));
    std::this_thread::sleep_for(length);
  }
  std::vector<Survey::Finding> findings;
  for (const Result<Survey::Finding>& finding : survey.Finish()) {
    if (finding) findings.push_back(*finding);
    if (!finding) Log(finding.error().message);
  }
  std::ranges::sort(findings, std::greater(),
                    [](const Survey::Finding& each) { return std::pair(each.cold_bytes, -each.pid); });
  const int printed = Print(json ? FindingsJson(findings) : FindingsText(findings));
  return findings.size() < named.size() ? kExitFailure : printed;
}

}  // namespace farheap
