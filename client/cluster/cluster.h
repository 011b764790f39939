#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "client/cluster/membership.h"
#include "client/cluster/server.h"
#include "client/settings.h"
#include "fabric/session/private_server.h"

namespace farheap::client {

using ServerList = std::vector<std::unique_ptr<RemoteServer>>;

// The servers of one store, kept in step with the membership.
class Cluster {
 public:
  Cluster(const StoreSettings& settings, ServerEvents& events, DialContext dial, Poller poller);

  // Blocks until there are enough servers for the redundancy. Warns of those named that have not answered.
  Status Reach(const StoreSettings& settings);

  const ServerList& servers() const { return context_.servers; }
  int wake_fd() const { return context_.poller.fd(); }

  // Drives the servers that have work open.
  void Poll(Time now) {
    for (const auto& server : context_.servers) {
      if (server->busy()) server->Poll(now);
    }
  }
  // Polls the idle servers too, and does what is due by `now`.
  void Tick(Time now);
  // When there is next work. Looking for more servers is worth waking for only if `wants_servers`.
  Time PrepareToSleep(Time now, bool wants_servers);

 private:
  Status AddServers(const StoreSettings& settings);
  void Reconcile(Time now);
  RemoteServer* Find(const fabric::Url& url) const;
  // Why no address of this name has a session, if none has.
  std::optional<Error> Unreached(const Membership::Name& name) const;
  // Why the store cannot start with the servers reached so far, if it cannot.
  std::optional<Error> Shortfall(const StoreSettings& settings, const std::vector<Error>& missing) const;
  bool StillTrying() const;
  // What was named and has not answered.
  std::vector<Error> Missing() const;

  std::optional<fabric::PrivateServer> private_server_;
  ServerContext context_;
  Membership membership_;
  size_t dialing_ = 0;
};

}  // namespace farheap::client
