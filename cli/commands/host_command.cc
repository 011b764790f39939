#include "cli/commands/host_command.h"

#include <systemd/sd-daemon.h>

#include <csignal>

#include "cli/commands/command.h"
#include "common/base/format.h"
#include "common/base/log.h"
#include "common/base/page.h"
#include "common/os/worker.h"
#include "common/text/size.h"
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
  Flags flags("farheap host",
              "[--socket PATH] [--group NAME] [--pool NAME=SIZE]... [--metrics HOST:PORT] [--config FILE]",
              "Runs the host service. It divides pools of RAM among jobs, and lets an ordinary user's job\n"
              "fork without fetching its pages. Jobs run on without it if it ends.");
  AddHostFlags(flags, settings);
  flags.Path("config", "FILE", "read more of these flags from lines such as 'pool = work=8G'",
             [&settings](std::string_view path) { return ReadHostSettings(std::string(path), settings); });
  flags.Example("Let jobs share 64 GiB", "sudo farheap host --pool work=64G");
  flags.Example("Start a job there", "farheap run --pool work --server rdma://donor --key-file key -- ./job");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;

  std::signal(SIGPIPE, SIG_IGN);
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
  Print("listening on " + Printable(settings.socket) + "\n");
  sd_notify(0, "READY=1");
  LogWithoutBlocking();
  (*service)->Serve();
  // The thread of the metrics may be using the service.
  _exit(0);
}

}  // namespace farheap
