#include "client/cluster/cluster.h"

#include <algorithm>

#include "common/base/log.h"
#include "common/text/text.h"

namespace farheap::client {
namespace {

using std::chrono::milliseconds;

// How long a server may be silent. With redundancy other servers can stand in, so the store waits less.
constexpr Duration kSilenceWithRedundancy = milliseconds(1500);
constexpr Duration kSilenceWithout = milliseconds(3000);
// Longer than one attempt to connect, so that it cuts short only DNS and long lists of dead servers.
constexpr Duration kLongestStart = milliseconds(8000);
// Once there are enough servers, the rest get this long, so that the first pages are spread over all.
constexpr Duration kWaitForSlowServers = milliseconds(250);
// One that was named gets longer, since starting without it gives a warning.
constexpr Duration kWaitForNamedServers = milliseconds(2000);
// Each attempt takes a thread.
constexpr size_t kMaxDialing = 32;

bool HasSession(const RemoteServer& server) { return server.state() != RemoteServer::State::kAbsent; }

}  // namespace

Cluster::Cluster(const StoreSettings& settings, ServerEvents& events, DialContext dial, Poller poller)
    : context_{.events = events,
               .dial = std::move(dial),
               .private_server = settings.uses_private_server(),
               .poller = std::move(poller)},
      membership_(context_.dial.completions, settings.resolve_interval) {}

Status Cluster::AddServers(const StoreSettings& settings) {
  if (context_.private_server && !settings.key_file.empty()) {
    return Error{
        "a key is given but no server; give --server or --etcd. If you have set FARHEAP_SERVER, sudo may "
        "have "
        "dropped it",
        EINVAL};
  }
  const auto options = ConnectOptionsFor(settings);
  if (!options) return options.error();
  context_.dial.options = *options;
  context_.dial.options.workers = settings.workers;
  context_.dial.options.silence = settings.redundancy.spare > 0 ? kSilenceWithRedundancy : kSilenceWithout;
  for (const std::string& text : settings.servers) {
    const auto url = fabric::ParseUrl(text);
    if (!url) return url.error();
    membership_.Add(*url);
  }
  if (!settings.etcd.url.empty()) return membership_.Watch(settings.etcd);
  if (!context_.private_server) return {};
  if (settings.redundancy.spare > 0) return *Shortfall(settings, Missing());
  auto started = fabric::PrivateServer::Start(settings.memserver_path);
  if (!started) return started.error();
  private_server_ = std::move(*started);
  membership_.Add(private_server_->url());
  return {};
}

Status Cluster::Reach(const StoreSettings& settings) {
  if (Status enlisted = AddServers(settings); !enlisted) return enlisted;

  const Time start = context_.dial.environment.clock();
  while (true) {
    context_.dial.completions->Deliver();
    const Time now = context_.dial.environment.clock();
    Tick(now);
    const std::vector<Error> missing = Missing();
    const std::optional<Error> shortfall = Shortfall(settings, missing);
    const Duration enough = missing.empty() ? kWaitForSlowServers : kWaitForNamedServers;
    if (!StillTrying() || now >= start + (shortfall ? kLongestStart : enough)) {
      if (shortfall) return *shortfall;
      for (const Error& error : missing)
        Log(WithoutCure(error.message) + "; starting without it, and using it once it answers");
      return {};
    }
    static_cast<void>(WaitFor(context_.dial.completions->fd(), EPOLLIN, now + milliseconds(50)));
  }
}

bool Cluster::StillTrying() const {
  return std::ranges::any_of(membership_.names(), &Membership::Name::resolving) ||
         std::ranges::any_of(servers(), [](const auto& server) {
           return server->state() == RemoteServer::State::kReconnecting ||
                  (!HasSession(*server) && !server->failure());
         });
}

std::optional<Error> Cluster::Unreached(const Membership::Name& name) const {
  std::optional<Error> failure = name.failure;
  for (const fabric::Url& address : name.addresses) {
    const RemoteServer& server = *Find(address);
    if (HasSession(server)) return std::nullopt;
    // Of a name's addresses, one that refuses the key says more than one where nothing listens.
    if (server.failure() && (!failure || server.failure()->code == EACCES)) failure = server.failure();
  }
  if (!failure) {
    return FormatError(ETIMEDOUT, "cannot reach {}: {}", name.url.ToString(),
                       name.addresses.empty()
                           ? "DNS does not answer; check /etc/resolv.conf, or give an address"
                           : "no answer; check the address, the route and any firewall");
  }
  if (!name.literal() && !name.addresses.empty()) failure->message.insert(0, name.url.ToString() + ": ");
  return failure;
}

std::vector<Error> Cluster::Missing() const {
  std::vector<Error> missing;
  for (const Membership::Name& name : membership_.names()) {
    if (std::optional<Error> failure = Unreached(name)) missing.push_back(std::move(*failure));
  }
  if (const std::optional<Error>& failure = membership_.etcd_failure()) missing.push_back(*failure);
  return missing;
}

std::optional<Error> Cluster::Shortfall(const StoreSettings& settings,
                                        const std::vector<Error>& missing) const {
  // Waiting does not cure a wrong key.
  if (const auto refused = std::ranges::find(missing, EACCES, &Error::code); refused != missing.end())
    return *refused;
  size_t up = 0;
  std::optional<Error> failure;
  for (const auto& server : servers()) {
    up += server->up() ? 1 : 0;
    if (server->failure()) failure = server->failure();
  }
  const size_t needed = settings.redundancy.pieces();
  if (up >= needed) return std::nullopt;
  if (!missing.empty()) return missing.front();
  if (up == 0 && failure) return failure;
  if (servers().empty() && !context_.private_server) {
    return FormatError(
        ENOENT,
        "etcd at {} lists no memory server; start one with the same --etcd, or name one with --server",
        Printable(settings.etcd.url));
  }
  return FormatError(EINVAL,
                     "--redundancy {} needs {} different servers, but {}; add servers with --server, or ask "
                     "for less redundancy",
                     settings.redundancy.ToString(), needed,
                     context_.private_server ? "none is named" : Format("only {} answered", up));
}

RemoteServer* Cluster::Find(const fabric::Url& url) const {
  const auto found = std::ranges::find(servers(), url, &RemoteServer::url);
  return found == servers().end() ? nullptr : found->get();
}

void Cluster::Reconcile(Time now) {
  for (const auto& server : servers()) server->listed = false;
  const auto list = [this](const fabric::Url& url, const std::string& name) {
    RemoteServer* server = Find(url);
    if (server == nullptr)
      server = context_.servers.emplace_back(std::make_unique<RemoteServer>(context_, url, name)).get();
    server->listed = true;
  };
  for (const Membership::Name& name : membership_.names()) {
    for (const fabric::Url& address : name.addresses) {
      list(address, name.url.ToString() + (name.literal() ? "" : Format(" ({})", address.host)));
    }
  }
  for (const fabric::Url& url : membership_.registered()) list(url, url.ToString());
  std::erase_if(context_.servers, [&](const auto& server) {
    const bool unused =
        server->state() == RemoteServer::State::kAbsent || server->state() == RemoteServer::State::kAlias;
    return unused && !server->dialing() && !server->reconnector().Unsettled(now) && !server->listed;
  });
}

void Cluster::Tick(Time now) {
  membership_.Tick(now);
  if (membership_.TakeChange()) Reconcile(now);
  dialing_ = std::ranges::count_if(servers(), &RemoteServer::dialing);
  for (const auto& server : servers()) {
    if (server->up()) server->Poll(now);
    const bool was_dialing = server->dialing();
    server->Tick(now, !server->up() && dialing_ < kMaxDialing && server->listed);
    if (server->dialing() && !was_dialing) ++dialing_;
  }
}

Time Cluster::PrepareToSleep(Time now, bool wants_servers) {
  Time deadline = wants_servers ? membership_.deadline() : Time::max();
  for (const auto& server : servers()) {
    const bool may_connect = wants_servers && dialing_ < kMaxDialing && server->listed;
    deadline = std::min(deadline, server->PrepareToSleep(now, may_connect));
  }
  return deadline;
}

}  // namespace farheap::client
