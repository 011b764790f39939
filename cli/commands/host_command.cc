#include "cli/commands/host_command.h"

#include <systemd/sd-daemon.h>

#include <csignal>

#include "cli/commands/command.h"
#include "cli/commands/job/start_pager.h"
#include "common/base/format.h"
#include "common/base/log.h"
#include "common/base/page.h"
#include "common/os/worker.h"
#include "common/text/size.h"
#include "common/text/text.h"
#include "host/service/attacher.h"
#include "host/service/lending.h"
#include "host/service/metrics.h"
#include "host/service/service.h"

namespace farheap {
namespace {

// A scrape asks every job, and a stopped one takes a second. So it has a thread of its own.
Status ServeMetrics(const std::string& address, const HostService& service) {
  Result<MetricsEndpoint> opened = MetricsEndpoint::Open(address);
  if (!opened) return opened.error();
  Result<std::thread> thread =
      StartThread([endpoint = std::make_shared<MetricsEndpoint>(std::move(*opened)), &service] {
        while (WaitFor(endpoint->fd(), EPOLLIN, Time::max())) {
          endpoint->Serve([&](MetricsText& text) {
            WriteHostMetrics(JobDiscovery::Run(std::chrono::seconds(1)).jobs, service.ListPools(), text);
          });
        }
      });
  if (!thread) return thread.error();
  thread->detach();
  return {};
}

}  // namespace

int HostCommand(std::span<const std::string> args) {
  HostSettings settings;
  Flags flags(
      "farheap host", "[--pool NAME=SIZE]... [--unit RULE]... [--cgroup RULE]... [--config FILE] [FLAG]...",
      "Runs the host service. It divides pools of RAM among jobs, pages the services that it is told\n"
      "to, and lets an ordinary user's job fork without fetching its pages. Jobs run on if it ends.");
  AddHostFlags(flags, settings);
  flags.Path("config", "FILE", "read more of these flags from lines such as 'pool = work=8G'",
             [&settings](std::string_view path) { return ReadHostSettings(std::string(path), settings); });
  std::string part;
  flags.Value("only", "PART", "run one part, so that the other can be confined: serve or attach",
              [&part](std::string_view text) -> Status {
                part = text;
                if (part != "serve" && part != "attach")
                  return Error{Quoted(text) + " is no part; give serve or attach", EINVAL};
                return {};
              });
  flags.Example("Let jobs share 64 GiB", "sudo farheap host --pool work=64G");
  flags.Example("Start a job there", "farheap run --pool work --server rdma://donor --key-file key -- ./job");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;

  std::signal(SIGPIPE, SIG_IGN);
  const Result<std::string> self = FindSelf();
  if (!self) return Fail(self.error());
  const bool attaches = part != "serve" && !settings.rules.empty();
  if (part == "attach") {
    std::signal(SIGTERM, [](int) { _exit(0); });
    if (attaches) Attacher(settings, *self).Run();
    return 0;
  }
  const Result<std::unique_ptr<HostService>> service = HostService::Open(settings);
  if (!service) return Fail(service.error());
  uint64_t pooled = 0;
  for (const auto& [name, bytes] : settings.pools) pooled += bytes;
  const auto ram = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * kPageSize;
  if (pooled > ram) {
    Log(Format("the pools add up to {}, and this host has {} of RAM; make them smaller", FormatSize(pooled),
               FormatSize(ram)));
  }
  if (const Status lends = CheckCanLend(); !lends) Log(lends.error().message);
  if (const Status serving = settings.metrics.empty() ? Status() : ServeMetrics(settings.metrics, **service);
      !serving)
    return Fail(serving.error());
  if (attaches) {
    Result<std::thread> thread = StartThread([&] { Attacher(settings, *self).Run(); });
    if (!thread) return Fail(thread.error());
    thread->detach();
  }
  Print("listening on " + Printable(settings.socket) + "\n");
  sd_notify(0, "READY=1");
  LogWithoutBlocking();
  (*service)->Serve();
  // Other threads may be using the service.
  _exit(0);
}

}  // namespace farheap
