#include "fabric/discovery/membership.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <thread>

#include "common/base/log.h"
#include "common/net/address.h"
#include "common/os/poller.h"
#include "common/os/worker.h"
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

  // `meanwhile` is the end of the outage warning, and `failing` says that it has been given. `last` runs on
  // the thread that destroys the task.
  static Result<std::unique_ptr<EtcdTask>> Start(const etcd::Access& access, Step step, std::string meanwhile,
                                                 bool failing, std::function<void()> last = nullptr) {
    auto task = std::make_unique<Repeater>();
    task->stop_.Reset(eventfd(0, EFD_CLOEXEC));
    if (!task->stop_) return SystemError("cannot create an eventfd");
    task->last_ = std::move(last);
    Result<std::thread> thread =
        StartThread([self = task.get(), access, step = std::move(step), meanwhile = std::move(meanwhile),
                     failing] { self->Run(access, step, meanwhile, failing); });
    if (!thread) return thread.error();
    task->thread_ = std::move(*thread);
    return {std::move(task)};
  }

  ~Repeater() override {
    if (!thread_.joinable()) return;
    eventfd_write(stop_.get(), 1);
    thread_.join();
    if (last_) last_();
  }

 private:
  void Run(const etcd::Access& access, const Step& step, const std::string& meanwhile, bool failing) {
    etcd::Client client(access, stop_.get());
    while (true) {
      const Result<Duration> pause = step(client);
      if (!pause && pause.error().code == ECANCELED) return;
      if (!std::exchange(failing, !pause) && failing)
        Log(Format("cannot reach etcd at {}: {}; {}", access.settings.url, pause.error().message, meanwhile));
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

std::optional<Address> AddressOf(const std::string& host) {
  const Result<std::vector<Address>> addresses = LookUp(host, 0);
  return addresses ? std::optional(addresses->front()) : std::nullopt;
}

// The first listener that other hosts could use, if there is one.
Url Advertised(const std::vector<Url>& listeners) {
  const auto reach = [](const Url& url) {
    if (url.scheme == Scheme::kShm) return 0;
    const std::optional<Address> address = AddressOf(url.host);
    return address && address->IsLoopback() ? 1 : 2;
  };
  return std::ranges::max(listeners, {}, reach);
}

// Clients cannot connect to a wildcard address. It becomes the address that reaches etcd, or if that is
// loopback the host's first other one.
Url Concrete(Url url, const std::string& toward_etcd) {
  const std::optional<Address> own = url.scheme == Scheme::kShm ? std::nullopt : AddressOf(url.host);
  if (!own || !own->IsWildcard()) return url;
  const std::optional<Address> used = AddressOf(toward_etcd);
  url.host = toward_etcd;
  if (used && !used->IsLoopback() && (own->family() == AF_INET6 || used->family() == AF_INET)) return url;
  if (const std::optional<Address> other = FirstOutwardAddress(own->family())) url.host = other->Host();
  return url;
}

// Makes sure that `url` is listed under a live lease.
Status KeepListed(etcd::Client& client, const Url& url, uint64_t& lease) {
  const Result<bool> alive = lease != 0 ? client.RenewLease(lease) : false;
  if (!alive) return alive.error();
  if (!*alive) {
    const Result<uint64_t> granted = client.GrantLease(kLease);
    if (!granted) return granted.error();
    lease = *granted;
  }
  const std::string name = Concrete(url, client.local_host()).ToString();
  // Somebody may have deleted the key, and a write for no reason would wake every job.
  const Result<etcd::Reply> listed = *alive ? client.Get(name) : etcd::Reply{};
  if (!listed) return listed.error();
  return listed->values == std::vector{name} ? Status() : client.Put(name, name, lease);
}

}  // namespace

Result<std::vector<Url>> ListServers(const EtcdSettings& settings) {
  const Result<etcd::Access> access = etcd::Access::From(settings);
  if (!access) return access.error();
  const Result<etcd::Reply> listing = etcd::Client(*access, -1).List();
  if (listing) return ServersIn(*listing);
  const std::string& reason = listing.error().message;
  return FormatError(
      listing.error().code, "cannot reach etcd at {}: {}{}", settings.url, reason,
      reason == WithoutCure(reason)
          ? "; check that etcd 3.4 or later serves clients there, or name the servers themselves"
          : "");
}

Result<std::unique_ptr<EtcdTask>> WatchServers(const EtcdSettings& settings,
                                               std::optional<std::vector<Url>> known,
                                               ServersChanged changed) {
  const Result<etcd::Access> access = etcd::Access::From(settings);
  if (!access) return access.error();
  const bool failing = !known;
  // After an outage the revision means nothing, since etcd may have been rebuilt: list afresh.
  auto step = [changed = std::move(changed), known = std::move(known),
               revision = std::optional<uint64_t>()](etcd::Client& client) mutable -> Result<Duration> {
    if (revision) {
      const Status watched = client.Watch(*std::exchange(revision, std::nullopt));
      if (!watched) return watched.error();
      return kSettleInterval;
    }
    const Result<etcd::Reply> listing = client.List();
    if (!listing) return listing.error();
    revision = listing->revision;
    if (std::vector<Url> servers = ServersIn(*listing); servers != known)
      changed(known.emplace(std::move(servers)));
    return kSettleInterval;
  };
  return Repeater::Start(*access, std::move(step), "going on with the servers already known until it is back",
                         failing);
}

Result<std::unique_ptr<EtcdTask>> RegisterServer(const EtcdSettings& settings,
                                                 const std::vector<Url>& listeners) {
  const Result<etcd::Access> access = etcd::Access::From(settings);
  if (!access) return access.error();
  const auto lease = std::make_shared<uint64_t>(0);
  const auto step = [url = Advertised(listeners), lease](etcd::Client& client) -> Result<Duration> {
    if (const Status listed = KeepListed(client, url, *lease); !listed) return listed.error();
    return kRenewInterval;
  };
  // A first try before returning, so that a job started right after the server finds it.
  etcd::Client hasty(*access, -1, kRetryInterval);
  static_cast<void>(step(hasty));
  return Repeater::Start(*access, step, "new jobs cannot find this server until it is back", false,
                         [hasty, lease]() mutable {
                           if (*lease != 0) hasty.RevokeLease(*lease);
                         });
}

}  // namespace farheap::fabric
