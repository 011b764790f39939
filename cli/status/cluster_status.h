#pragma once

#include <span>
#include <string>
#include <vector>

#include "fabric/discovery/etcd_settings.h"
#include "fabric/session/admin.h"

namespace farheap {

struct ServerAnswer {
  fabric::Url url;
  Result<fabric::ServerStatus> status;
};

struct ClusterList {
  // The servers named, and then those that etcd lists, each once.
  std::vector<fabric::Url> servers;
  Status etcd;  // A failure if it did not answer, or lists no server.
};

ClusterList ListCluster(std::vector<fabric::Url> named, const fabric::EtcdSettings& etcd);

// Asks many servers at once, so that those that are down cost one timeout between them. A name with several
// addresses gets an answer for each.
std::vector<ServerAnswer> QueryCluster(std::span<const fabric::Url> servers,
                                       const fabric::ConnectOptions& options);

bool AllAnswered(std::span<const ServerAnswer> answers);
// One row for each server, and their sum.
std::string ClusterText(std::span<const ServerAnswer> answers);
std::string ClusterJson(std::span<const ServerAnswer> answers);

}  // namespace farheap
