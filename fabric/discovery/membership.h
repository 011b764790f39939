#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "fabric/url.h"

// The list of servers in etcd. An etcd URL is http://HOST[:PORT][/PREFIX]; clusters that share one
// etcd differ in PREFIX.
namespace farheap::fabric {

// Checks the form of an etcd URL without using the network.
Status CheckEtcdUrl(std::string_view etcd_url);

// A thread that talks to etcd until this is destroyed. It outlasts outages, with one warning each.
class EtcdTask {
 public:
  virtual ~EtcdTask() = default;
};

using ServersChanged = std::function<void(std::vector<Url> servers)>;

// Calls `changed` with the whole list once before it returns, and then from its own thread after each
// change. Fails if etcd does not answer at first, within five seconds; a malformed URL has code EINVAL.
Result<std::unique_ptr<EtcdTask>> WatchServers(std::string_view etcd_url, ServersChanged changed);

// Keeps one server listed by its first listener that is not shm://, under a lease that lapses within ten
// seconds of its death. Only a malformed URL fails: an etcd that is down is tried until it is up.
Result<std::unique_ptr<EtcdTask>> RegisterServer(std::string_view etcd_url,
                                                 const std::vector<Url>& listeners);

}  // namespace farheap::fabric
