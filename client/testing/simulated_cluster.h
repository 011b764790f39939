#pragma once

#include <deque>
#include <string>
#include <vector>

#include "client/cluster/environment.h"

namespace farheap::testing {

// A memory server inside the test's process, for one client. It answers at once.
struct SimulatedServer {
  // Transfers must be aligned to blocks. A block of zeros after its first eight bytes takes little memory.
  static constexpr size_t kBlockBytes = 1024;

  double fullness() const { return 1 - static_cast<double>(state.free_bytes) / state.capacity_bytes; }

  std::string url;
  fabric::ServerState state;
  // Setting this breaks the connection, and refuses new ones.
  bool dead = false;
  bool stopped = false;  // While it is dead, a new connection is then taken and gets no answer.
};

// Simulated servers and a simulated clock, on which the real Store runs. It must outlive that store.
class SimulatedCluster {
 public:
  void AddServer(uint64_t capacity_bytes);
  std::deque<SimulatedServer>& servers() { return servers_; }
  Time now() const { return now_; }

  // Opens a store on all the servers. The same seed gives the same placement.
  Result<std::unique_ptr<Store>> OpenStore(Redundancy redundancy, uint64_t seed);
  // Moves the clock on by as long as the store may sleep. False if nothing would ever wake it.
  bool Sleep(Store& store);

 private:
  client::DialResult Connect(const client::DialRequest& request);

  std::deque<SimulatedServer> servers_;
  Time now_ = Time() + std::chrono::seconds(1);
};

}  // namespace farheap::testing
