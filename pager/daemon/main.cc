// farheap-pager COMMAND_PID [FLAG]...: see LaunchPager.

#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <ranges>

#include "client/variables.h"
#include "common/base/format.h"
#include "common/base/log.h"
#include "common/os/cgroup.h"
#include "common/os/log_file.h"
#include "common/os/proc_files.h"
#include "common/os/read_file.h"
#include "pager/daemon/event_loop.h"
#include "pager/daemon/startup/limits.h"
#include "pager/protocol/core_limit.h"
#include "pager/protocol/launch.h"

namespace farheap {
namespace {

// Keeps nothing of the command's but stderr and `kept`, and outlives the signals that go to a whole job or
// cgroup.
void Detach(int kept) {
  prctl(PR_SET_NAME, "farheap-pager");
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE, SIGTTOU, SIGXFSZ})
    std::signal(signal, SIG_IGN);
  // Otherwise the private server would become a child of a command that is PID 1.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);
  if (kept > kLaunchReportFd + 1) close_range(kLaunchReportFd + 1, kept - 1, 0);
  close_range(std::max(kept, kLaunchReportFd) + 1, ~0U, 0);
  fcntl(kLaunchReportFd, F_SETFD, FD_CLOEXEC);
  const int null = open("/dev/null", O_RDWR);
  dup2(null, STDIN_FILENO);
  dup2(null, STDOUT_FILENO);
  if (fcntl(STDERR_FILENO, F_GETFD) < 0) dup2(null, STDERR_FILENO);
  if (null > STDERR_FILENO) close(null);
  RaiseLimits();
  // Each further arena would take 64 MiB of address space.
  mallopt(M_ARENA_MAX, 1);
}

Status OpenLog(const std::string& path) {
  if (path.empty()) return {};
  const Result<Fd> log = OpenLogFile(path);
  if (!log) return log.error();
  dup2(log->get(), STDERR_FILENO);
  LogTimeToFile();
  return {};
}

// False if nobody reads the report.
bool Send(char outcome, const std::string& text) {
  const Fd report(kLaunchReportFd);
  const std::string line = outcome + Printable(text) + "\n";
  return write(report.get(), line.data(), line.size()) > 0;
}

int Report(char outcome, const std::string& text) {
  Send(outcome, text);
  return outcome == '+' ? 0 : kOwnFailureStatus;
}

CoreLimit ReadCoreLimit(pid_t command) {
  const std::string pattern = ReadTrimmed("/proc/sys/kernel/core_pattern");
  return {CoreLimit::Read(command).rlim_cur, pattern.starts_with('|') || pattern.starts_with('@')};
}

Finder::Command KindOfCommand() {
  const char* entry = std::getenv(kEntryVariable);
  if (entry == nullptr) return Finder::Command::kPreloaded;
  return entry == std::string_view(kStaticCommand) ? Finder::Command::kStatic : Finder::Command::kRunning;
}

Result<JobScope> ScopeOfJob() {
  const char* entry = std::getenv(kEntryVariable);
  if (entry == nullptr || entry[0] != '/')
    return JobScope{.tree = entry != nullptr && entry == std::string_view(kRunningTree)};
  const Result<CgroupTree> cgroup = CgroupTree::Find(entry);
  if (!cgroup) return cgroup.error();
  return JobScope{.cgroup = *cgroup};
}

bool ReportAttached(const Result<Finder::Attached>& attached) {
  constexpr size_t kMostRefusals = 50;
  if (!attached) return Send('-', attached.error().message);
  std::string text;
  for (const std::string& refusal : attached->refusals | std::views::take(kMostRefusals))
    text += kNextRefusal + refusal;
  if (attached->refusals.size() > kMostRefusals)
    text += Format("{}nor are {} more processes", kNextRefusal, attached->refusals.size() - kMostRefusals);
  return Send('+', text);
}

int Main(std::span<const std::string> args) {
  if (args.empty() || fcntl(kLaunchReportFd, F_GETFD) < 0) {
    Log("farheap-pager is not for use by hand; see 'farheap run'");
    return kOwnFailureStatus;
  }
  const auto command = static_cast<pid_t>(std::strtol(args[0].c_str(), nullptr, 10));
  const char* job = std::getenv(kJobVariable);
  std::optional<JobCredentials> credentials = JobCredentials::Parse(job != nullptr ? job : "");
  const std::vector<std::string> words =
      credentials ? UnpackFlags(job) : std::vector(args.begin() + 1, args.end());

  JobSettings settings;
  Flags flags("farheap run", "", "");
  AddJobFlags(flags, settings);
  flags.UseVariables();
  Status status = flags.Parse(words);
  const Result<std::vector<std::string>> checked = status ? CheckJobFlags(flags, settings) : status.error();
  Result<StatisticsFile> stats =
      checked ? StatisticsFile::Open(settings.stats_file, !credentials) : checked.error();
  Detach(stats ? stats->descriptor() : -1);
  status = stats ? OpenLog(settings.log_file) : stats.error();
  // `farheap run` has checked them already, and passes on no variable.
  if (status && !credentials) status = CheckVariables();
  if (!status) return Report('-', status.error().message);
  const JobFacts facts = credentials ? JobFacts::Parse(job)
                                     : JobFacts{.pager = static_cast<uint64_t>(getpid()),
                                                .reporter = static_cast<uint64_t>(*stats ? command : 0),
                                                .core_limit = ReadCoreLimit(command)};
  const std::string packed = facts.Text().c_str() + PackFlags(*checked);
  if (packed.size() + JobCredentials::kTextSize >= kMaxJobText) {
    return Report('-', "the job's flags are longer than 32 KiB; name the servers through --etcd or DNS");
  }
  const std::filesystem::path self = ProcDirectory::Self().Program();
  settings.store.memserver_path = (self.parent_path() / "../../bin/memserver").lexically_normal();
  std::ignore = chdir("/");

  const Finder::Command kind = KindOfCommand();
  // The session that has attached the process may end before the process does.
  if (kind == Finder::Command::kRunning) LeaveCgroupUnlessShared(command);
  const Result<JobScope> scope = ScopeOfJob();
  if (!scope) return Report('-', scope.error().message);
  Result<std::unique_ptr<EventLoop>> pager = EventLoop::Open(
      std::move(settings), std::move(*stats), facts, command, kind, *scope, credentials, ReportAttached);
  // Another straggler was first, and its pager will do.
  if (!pager && pager.error().code != EADDRINUSE) return Report('-', pager.error().message);
  if (kind != Finder::Command::kRunning) Report('+', std::string(credentials.value().Text().view()) + packed);
  if (pager && !(*pager)->Serve()) _exit(kLostPageStatus);
  return 0;
}

}  // namespace
}  // namespace farheap

int main(int argc, char** argv) {
  return farheap::Main(std::vector<std::string>(argv + (argc > 0 ? 1 : 0), argv + argc));
}
