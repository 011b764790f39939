#include "cli/commands/inspect/top_command.h"

#include <algorithm>
#include <thread>

#include "cli/commands/command.h"
#include "cli/commands/connect_flags.h"
#include "cli/status/cluster_status.h"
#include "cli/status/dashboard.h"
#include "cli/status/status_text.h"
#include "cli/status/target.h"
#include "cli/status/terminal.h"
#include "common/base/log.h"
#include "common/text/flags.h"
#include "common/text/number.h"
#include "common/text/progress.h"
#include "common/text/table.h"
#include "fabric/session/admin.h"
#include "host/client/client.h"
#include "host/jobs/job_discovery.h"

namespace farheap {
namespace {

// What is being watched, as it was at the last look.
class View {
 public:
  View(Target target, fabric::ConnectOptions options, bool utf8)
      : target_(std::move(target)), options_(std::move(options)), dashboard_(utf8) {}

  Status Look(Duration timeout) {
    if (target_.is_cluster()) {
      ClusterList list = ListCluster(target_.servers, target_.etcd);
      // While etcd is down, its last list stands.
      if (list.etcd || cluster_.empty()) cluster_ = std::move(list.servers);
      if (cluster_.empty()) return list.etcd;
      fabric::ConnectOptions hasty = options_;
      hasty.timeout = timeout;
      server_text_ = ClusterText(QueryCluster(cluster_, hasty));
      if (!list.etcd) server_text_ += "\n" + Printable(list.etcd.error().message) + "\n";
    } else if (target_.has_servers()) {
      const Result<fabric::ServerStatus> status = fabric::QueryStatus(target_.servers[0], options_);
      if (!status) return status.error();
      server_text_ = ServerText(target_.servers[0].ToString(), *status);
    } else if (target_.pid) {
      const Result<JobInfo> found = FindJob(*target_.pid, timeout);
      if (!found) return found.error();
      dashboard_.Record({&*found, 1}, Clock::now());
    } else {
      const JobDiscovery found_jobs = JobDiscovery::Run(timeout);
      dashboard_.Record(found_jobs.jobs, Clock::now());
      silent_ = found_jobs.silent;
      host_text_ = HostText(found_jobs.jobs, ListPools(HostSocketPath()).value_or({}));
    }
    return {};
  }

  std::string Text(ScreenSize size) const {
    if (target_.has_servers()) return server_text_;
    // The pools come first, since a long list of jobs is cut off.
    const std::string above =
        (silent_ == 0 ? "" : "No answer from " + std::to_string(silent_) + " of the jobs and mounts.\n") +
        (host_text_.empty() ? "" : host_text_.substr(1) + "\n");
    return above + dashboard_.Text(size.rows - std::min<size_t>(size.rows, std::ranges::count(above, '\n')),
                                   size.columns);
  }

 private:
  Target target_;
  fabric::ConnectOptions options_;
  Dashboard dashboard_;
  std::vector<fabric::Url> cluster_;
  std::string server_text_;
  std::string host_text_;
  size_t silent_ = 0;
};

std::string Cropped(std::string_view text, ScreenSize size) {
  std::string cropped;
  for (size_t row = 1; !text.empty(); ++row) {
    const auto left = std::count(text.begin(), text.end(), '\n');
    if (row == size.rows && left > 1) return cropped + "... and " + std::to_string(left) + " more rows";
    const size_t end = std::min(text.find('\n'), text.size() - 1);
    cropped.append(Shortened(text.substr(0, end), size.columns)).append("\n");
    text.remove_prefix(end + 1);
  }
  return cropped;
}

int ShowLive(View& view, Duration interval, uint64_t frames) {
  // Keys go unheard while a stopped job is waited for.
  constexpr Duration kTimeout = std::chrono::seconds(1);
  constexpr size_t kHeadingRows = 2;
  const std::string heading = "farheap top: every " + FormatDuration(interval) + "; q quits\n\n";
  Terminal terminal;
  Status look;
  for (uint64_t frame = 0; frame < frames; ++frame) {
    const Time next = Clock::now() + interval;
    for (auto event = Terminal::Event::kRedraw; event != Terminal::Event::kTimeout;
         event = terminal.WaitUntil(next)) {
      if (event == Terminal::Event::kQuit) return 0;
      const ScreenSize size = terminal.Size();
      const ScreenSize below = {std::max(size.rows, kHeadingRows + 1) - kHeadingRows, size.columns};
      terminal.Draw(
          Cropped(heading + (look ? view.Text(below) : Printable(look.error().message) + "\n"), size));
    }
    look = view.Look(kTimeout);
  }
  return 0;
}

int ShowPlain(View& view, Duration interval, uint64_t frames) {
  for (uint64_t frame = 0; frame < frames; ++frame) {
    std::this_thread::sleep_for(interval);
    if (const Status look = view.Look(kReplyTimeout); !look) return Fail(look.error());
    if (Print((frame == 0 ? "" : "\n") + view.Text({.rows = SIZE_MAX, .columns = 100})) != 0)
      return kExitFailure;
  }
  return 0;
}

Result<Duration> ParseInterval(std::string_view text) {
  Result<Duration> interval = ParseSeconds(text);
  if (interval && *interval < std::chrono::milliseconds(100))
    return Error{"it is too short; give at least 0.1", EINVAL};
  return interval;
}

}  // namespace

int TopCommand(std::span<const std::string> args) {
  Flags flags("farheap top", "[--etcd URL] [PID | URL...]",
              "Shows the jobs and mounts on this host, one job, or servers, live. When stdout is not a\n"
              "terminal it prints plain text, once unless --count says otherwise.");
  Duration interval = std::chrono::seconds(1);
  std::optional<uint64_t> frames;
  flags.Value("interval", "SECONDS", "the time between updates (default: 1)",
              ParseInto(interval, ParseInterval));
  flags.Value("count", "N", "stop after this many updates",
              ParseInto(frames, [](std::string_view text) { return ParseCount(text, 1); }));
  ConnectFlags connect(flags);
  fabric::EtcdSettings etcd;
  AddClusterFlags(flags, etcd);
  flags.Positionals(0, SIZE_MAX, "a PID or URL");
  flags.Example("Watch everything on this host", "farheap top");
  flags.Example("Record a minute of one job", "farheap top --interval 5 --count 12 4242 > job.txt");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;

  const Result<Target> target = Target::Parse(flags.positionals(), etcd);
  if (!target) return Fail(target.error(), kExitUsage);
  const Result<fabric::ConnectOptions> options =
      target->has_servers() ? connect.Options() : fabric::ConnectOptions{};
  if (!options) return Fail(options.error(), kExitUsage);
  const bool live = IsTerminal(STDOUT_FILENO);
  View view(*target, *options, live && Terminal::SpeaksUtf8());
  if (const Status look = view.Look(kReplyTimeout); !look) return Fail(look.error());
  return live ? ShowLive(view, interval, frames.value_or(UINT64_MAX))
              : ShowPlain(view, interval, frames.value_or(1));
}

}  // namespace farheap
