#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "fabric/options.h"
#include "fabric/url.h"

// Administrative requests. They block, and fail with the codes that Connect does.
namespace farheap::fabric {

struct ClientStatus {
  std::string name;  // Chosen by the client. It may hold any bytes.
  uint64_t used_bytes = 0;
  bool connected = true;  // If not, its slabs are kept until the grace runs out.
  bool stuck = false;     // It has said that its pages have nowhere to go.
  Owner owner;
};

struct ServerStatus {
  uint64_t incarnation = 0;
  uint64_t capacity_bytes = 0;
  uint64_t used_bytes = 0;   // What is granted.
  uint64_t quota_bytes = 0;  // For each client; zero if there is none.
  uint64_t grace_seconds = 0;
  uint64_t uptime_seconds = 0;
  bool draining = false;
  std::vector<ClientStatus> clients;
  std::string version;  // It may hold any bytes.
};

Result<ServerStatus> QueryStatus(const Url& url, const ConnectOptions& options);

// Asks the server to get all its slabs back, calling `progress` (if set) about five times a second.
// Returns the last status. If its used_bytes is zero the server is drained: it has given its RAM back
// and lends nothing until restarted. Otherwise the clients with used_bytes block the drain, and the
// server goes back into service, as it does if this process ends first. That happens when `timeout`
// passes, or with no timeout once every remaining client has been stuck for five seconds.
Result<ServerStatus> Drain(const Url& url, const ConnectOptions& options, std::optional<Duration> timeout,
                           const std::function<void(const ServerStatus&)>& progress);

}  // namespace farheap::fabric
