#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/base/version.h"
#include "common/os/short_slices.h"
#include "common/os/stop_signals.h"
#include "fabric/discovery/membership.h"
#include "fabric/session/private_server.h"
#include "memserver/memory/arena.h"
#include "memserver/metrics.h"
#include "memserver/server.h"
#include "memserver/settings.h"
#include "memserver/shutdown.h"

namespace farheap::memserver {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

void RaiseSoftLimits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

// The key and the sockets. They are opened before the slow step of pinning, so that errors show at once.
struct Frontend {
  std::optional<fabric::Key> key;
  std::vector<std::unique_ptr<Listener>> listeners;
  std::optional<MetricsEndpoint> metrics;
};

Result<Frontend> OpenFrontend(const Settings& settings) {
  Frontend frontend;
  if (settings.advertise && (settings.etcd.url.empty() || settings.advertise->port == 0))
    return Error{"--advertise is the URL to list in etcd; give --etcd too, and a port other than 0"};
  if (!settings.etcd.url.empty()) {
    if (const Result<fabric::etcd::Access> access = fabric::etcd::Access::From(settings.etcd); !access)
      return access.error();
  }
  if (!settings.key_file.empty()) {
    if (settings.insecure) return Error{"--key-file and --insecure contradict each other; give one of them"};
    const Result<fabric::Key> key = fabric::Key::FromFile(settings.key_file);
    if (!key) return key.error();
    frontend.key = *key;
  }
  const auto guard = settings.insecure || frontend.key ? Listener::Guard::kNone : Listener::Guard::kLocality;
  for (const fabric::Url& url : settings.listen) {
    Result<std::unique_ptr<Listener>> listener = Listener::Open(url, guard);
    if (!listener) return listener.error();
    frontend.listeners.push_back(std::move(*listener));
  }
  if (!settings.metrics.empty()) {
    Result<MetricsEndpoint> metrics = MetricsEndpoint::Open(settings.metrics);
    if (!metrics) return metrics.error();
    frontend.metrics.emplace(std::move(*metrics));
  }
  return frontend;
}

Status Serve(const Settings& settings, Frontend frontend, SessionTable& sessions) {
  LogTimeToFile();
  Result<Poller> poller = Poller::Create();
  if (!poller) return poller.error();
  Result<Fd> signals = CatchStopSignals();
  if (!signals) return signals.error();
  Shutdown shutdown(std::move(*signals), sessions);
  AskForShortSlices();
  Server server(sessions, frontend.key, std::move(*poller));

  Status status = server.AddReader(shutdown.fd(), [&] { shutdown.TakeSignal(); });
  if (status) status = server.WatchBackground();
  std::vector<fabric::Url> urls;
  for (std::unique_ptr<Listener>& listener : frontend.listeners) {
    urls.push_back(listener->url());
    if (status) status = server.AddListener(std::move(listener));
  }
  if (std::optional<MetricsEndpoint>& metrics = frontend.metrics; status && metrics) {
    status = server.AddReader(
        metrics->fd(), [&] { metrics->Serve([&](MetricsText& out) { WriteMetrics(sessions, out); }); });
    Log(Format("metrics are at http://{}/metrics", metrics->address()));
  }
  if (!status) return status;
  const auto registration =
      settings.etcd.url.empty()
          ? std::unique_ptr<fabric::EtcdTask>()
          : fabric::RegisterServer(settings.etcd,
                                   settings.advertise ? std::vector{*settings.advertise} : urls);
  if (!registration) return registration.error();

  LogWithoutBlocking();
  for (const fabric::Url& url : urls) std::printf("listening on %s\n", url.ToString().c_str());
  std::fflush(stdout);
  if (std::getenv("NOTIFY_SOCKET") != nullptr) sd_notify(0, "READY=1");  // The call would load libsystemd.
  while (true) {
    server.Turn(shutdown.deadline());
    if (std::optional<Status> outcome = shutdown.Check()) return *outcome;
  }
}

Result<std::unique_ptr<SlabPool>> MakePool(uint64_t capacity, const Frontend& frontend) {
  ArenaNeeds needs;
  std::optional<size_t> regions;
  for (const std::unique_ptr<Listener>& listener : frontend.listeners) {
    needs.shared_slabs = needs.shared_slabs || listener->url().scheme == fabric::Scheme::kShm;
    for (const fabric::VerbsListener::Device& device : listener->RdmaDevices()) {
      // With devices on several nodes, no node is better than another.
      needs.numa_node =
          !needs.registered || needs.numa_node == device.numa_node ? device.numa_node : std::nullopt;
      needs.registered = true;
      regions = std::min(regions.value_or(SIZE_MAX), device.regions);
    }
  }
  Result<Mapping> arena = PinArena(capacity - capacity % fabric::kSlabBytes, needs);
  if (!arena) return arena.error();
  Result<std::unique_ptr<Background>> background = Background::Start();
  if (!background) return background.error();
  return std::make_unique<SlabPool>(std::move(*arena), regions, std::move(*background));
}

Status RunPublic(const Settings& settings) {
  Result<Frontend> frontend = OpenFrontend(settings);
  if (!frontend) return frontend.error();
  Result<std::unique_ptr<SlabPool>> pool = MakePool(settings.capacity_bytes, *frontend);
  if (!pool) return pool.error();
  SessionTable sessions(std::move(*pool), settings.quota_bytes, settings.grace);
  return Serve(settings, std::move(*frontend), sessions);
}

// The other half of fabric::PrivateServer::Start.
Status RunPrivate() {
  int listening = 0;
  socklen_t size = sizeof listening;
  getsockopt(fabric::PrivateServer::kListenerFd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size);
  if (listening == 0) return Error{"--private is for farheap's own use; see 'memserver --help'"};
  // The owner reaps this process at once. The server goes on in the child, so it is no child of the owner.
  const pid_t child = fork();
  if (child < 0 || chdir("/") != 0) return SystemError("cannot go to the background");
  if (child > 0) _exit(0);

  Result<Poller> poller = Poller::Create();
  if (!poller) return poller.error();
  const auto ram = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  SessionTable sessions(std::make_unique<SlabPool>(ram), 0, Settings().grace);
  Server server(sessions, std::nullopt, std::move(*poller));
  bool owner_gone = false;
  Status status = server.AddListener(Listener::ForOwnUser(Fd(fabric::PrivateServer::kListenerFd)));
  if (status) status = server.AddReader(fabric::PrivateServer::kLifelineFd, [&] { owner_gone = true; });
  while (status && !owner_gone) server.Turn(std::nullopt);
  return status;
}

int Main(const std::vector<std::string>& args) {
  SetLogName("memserver");
  if (std::ranges::count(args, "--version") > 0) {
    std::printf("memserver %s\n", std::string(kVersion).c_str());
    return 0;
  }
  const bool is_private = args.size() == 1 && args[0] == "--private";
  Settings settings;
  if (!is_private) {
    if (const std::optional<int> exit_status = DeclareFlags(settings).ParseOrExplain(args, kExitUsage))
      return *exit_status;
  }
  // Neither a closed log pipe nor a closed terminal is a reason to lose other people's pages.
  for (const int ignored : {SIGPIPE, SIGHUP, SIGXFSZ}) std::signal(ignored, SIG_IGN);
  // Its memory holds the pages of programs that their own user may not be able to read.
  prctl(PR_SET_DUMPABLE, 0);
  RaiseSoftLimits();
  Status status = wire::StartCryptography();
  if (status) status = is_private ? RunPrivate() : RunPublic(settings);
  if (status) return 0;
  Log(status.error().message);
  return kExitFailure;
}

}  // namespace
}  // namespace farheap::memserver

int main(int argc, char** argv) { return farheap::memserver::Main({argv + 1, argv + argc}); }
