#include "fabric/discovery/membership.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "common/base/log.h"
#include "common/net/address.h"
#include "common/os/poller.h"
#include "common/text/text.h"
#include "fabric/discovery/etcd_client.h"

namespace farheap::fabric {
namespace {

constexpr std::chrono::seconds kLease(9);
constexpr Duration kRenewInterval = kLease / 3;
constexpr Duration kRetryInterval = std::chrono::seconds(1);
// Changes that come in a burst are taken in together.
constexpr Duration kSettleInterval = std::chrono::milliseconds(100);

// Repeats a step on a thread of its own. Each step says how long to pause after it.
class Repeater final : public EtcdTask {
 public:
  using Step = std::function<Result<Duration>(etcd::Client&)>;

  // `meanwhile` is the end of the outage warning. `last` runs on the thread that destroys the task.
  static Result<std::unique_ptr<EtcdTask>> Start(const etcd::EtcdUrl& endpoint, Step step,
                                                 std::string meanwhile,
                                                 std::function<void()> last = nullptr) {
    auto task = std::make_unique<Repeater>();
    task->stop_.Reset(eventfd(0, EFD_CLOEXEC));
    if (!task->stop_) return SystemError("cannot create an eventfd");
    task->last_ = std::move(last);
    // Signals are for the program's own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    task->thread_ = std::thread(&Repeater::Run, task.get(), endpoint, std::move(step), std::move(meanwhile));
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return {std::move(task)};
  }

  ~Repeater() override {
    if (!thread_.joinable()) return;
    eventfd_write(stop_.get(), 1);
    thread_.join();
    if (last_) last_();
  }

 private:
  void Run(const etcd::EtcdUrl& endpoint, const Step& step, const std::string& meanwhile) {
    etcd::Client client(endpoint, stop_.get());
    bool failing = false;
    while (true) {
      const Result<Duration> pause = step(client);
      if (!pause && pause.error().code == ECANCELED) return;
      if (!std::exchange(failing, !pause) && failing)
        Log(Format("cannot reach etcd at {}: {}; {}", endpoint.text, pause.error().message, meanwhile));
      if (WaitFor(stop_.get(), EPOLLIN, Clock::now() + (pause ? *pause : kRetryInterval))) return;
    }
  }

  Fd stop_;
  std::function<void()> last_;
  std::thread thread_;
};

// An entry that is no URL is somebody else's, and is passed over.
std::vector<Url> ServersIn(const etcd::Reply& listing) {
  std::vector<Url> servers;
  for (const std::string& entry : listing.values) {
    if (const Result<Url> url = ParseUrl(entry)) servers.push_back(*url);
  }
  return servers;
}

// The first listener that other hosts could use, if there is one.
Url Advertised(const std::vector<Url>& listeners) {
  const auto found = std::find_if(listeners.begin(), listeners.end(),
                                  [](const Url& url) { return url.scheme != Scheme::kShm; });
  return found == listeners.end() ? listeners.front() : *found;
}

bool IsWildcard(const Url& url) {
  if (url.scheme == Scheme::kShm) return false;
  const Result<std::vector<Address>> addresses = LookUp(url.host, url.port);
  return addresses && addresses->front().IsWildcard();
}

// Makes sure that `url` is listed under a live lease.
Status KeepListed(etcd::Client& client, Url url, uint64_t& lease) {
  if (lease != 0) {
    const Result<bool> alive = client.RenewLease(lease);
    if (!alive) return alive.error();
    if (*alive) return {};
  }
  const Result<uint64_t> granted = client.GrantLease(kLease);
  if (!granted) return granted.error();
  // Clients cannot connect to a wildcard address, so list the local address that reaches etcd.
  if (IsWildcard(url)) url.host = client.local_host();
  Status listed = client.Put(url.ToString(), url.ToString(), *granted);
  if (listed) lease = *granted;
  return listed;
}

}  // namespace

Status CheckEtcdUrl(std::string_view etcd_url) {
  const Result<etcd::EtcdUrl> endpoint = etcd::EtcdUrl::Parse(etcd_url);
  return endpoint ? Status() : endpoint.error();
}

Result<std::unique_ptr<EtcdTask>> WatchServers(std::string_view etcd_url, ServersChanged changed) {
  const Result<etcd::EtcdUrl> endpoint = etcd::EtcdUrl::Parse(etcd_url);
  if (!endpoint) return endpoint.error();
  const Result<etcd::Reply> first = etcd::Client(*endpoint, -1).List();
  if (!first) {
    return FormatError(first.error().code,
                       "cannot reach etcd at {}: {}; check that etcd 3.4 or later serves clients there, or "
                       "name servers with --server",
                       endpoint->text, first.error().message);
  }
  changed(ServersIn(*first));

  // After an outage the revision means nothing, since etcd may have been rebuilt: list afresh.
  auto step = [changed = std::move(changed), known = ServersIn(*first),
               revision = std::optional(first->revision)](etcd::Client& client) mutable -> Result<Duration> {
    if (revision) {
      const Status watched = client.Watch(*std::exchange(revision, std::nullopt));
      if (!watched) return watched.error();
      return kSettleInterval;
    }
    const Result<etcd::Reply> listing = client.List();
    if (!listing) return listing.error();
    revision = listing->revision;
    if (std::vector<Url> servers = ServersIn(*listing); servers != known) changed(known = std::move(servers));
    return kSettleInterval;
  };
  return Repeater::Start(*endpoint, std::move(step),
                         "going on with the servers already known until it is back");
}

Result<std::unique_ptr<EtcdTask>> RegisterServer(std::string_view etcd_url,
                                                 const std::vector<Url>& listeners) {
  const Result<etcd::EtcdUrl> endpoint = etcd::EtcdUrl::Parse(etcd_url);
  if (!endpoint) return endpoint.error();
  const auto lease = std::make_shared<uint64_t>(0);
  const auto step = [url = Advertised(listeners), lease](etcd::Client& client) -> Result<Duration> {
    if (const Status listed = KeepListed(client, url, *lease); !listed) return listed.error();
    return kRenewInterval;
  };
  // A first try before returning, so that a job started right after the server finds it.
  etcd::Client hasty(*endpoint, -1, kRetryInterval);
  static_cast<void>(step(hasty));
  return Repeater::Start(*endpoint, step, "new jobs cannot find this server until it is back",
                         [hasty, lease]() mutable {
                           if (*lease != 0) static_cast<void>(hasty.RevokeLease(*lease));
                         });
}

}  // namespace farheap::fabric
