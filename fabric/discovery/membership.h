#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "common/base/result.h"
#include "fabric/discovery/etcd_settings.h"
#include "fabric/url.h"

// The list of servers in etcd. Bad settings fail with EINVAL, and a refused login with EACCES.
namespace farheap::fabric {

// A thread that talks to etcd until this is destroyed. It outlasts outages, with one warning each.
class EtcdTask {
 public:
  virtual ~EtcdTask() = default;
};

using ServersChanged = std::function<void(std::vector<Url> servers)>;

// Fails if etcd does not answer within five seconds.
Result<std::vector<Url>> ListServers(const EtcdSettings& settings);

// Calls `changed` with the whole list, from its own thread, whenever that differs from `known`. Without
// `known` the caller has found etcd down and has said so, and the first list is reported.
Result<std::unique_ptr<EtcdTask>> WatchServers(const EtcdSettings& settings,
                                               std::optional<std::vector<Url>> known, ServersChanged changed);

// Keeps one server listed by its first listener that other hosts can use, under a lease that lapses within
// ten seconds of its death. Only bad settings fail: an etcd that is down is tried until it is up.
Result<std::unique_ptr<EtcdTask>> RegisterServer(const EtcdSettings& settings,
                                                 const std::vector<Url>& listeners);

}  // namespace farheap::fabric
