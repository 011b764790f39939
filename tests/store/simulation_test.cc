// Placement and repair on 1,000 servers. The choice of servers is the product's; the rest is a model in
// which an extent is a list of servers, and repair writes it anew, as the mover does.

#include <catch2/catch.hpp>

#include "client/directory/placement.h"
#include "client/settings.h"
#include "fabric/connection.h"

namespace farheap::testing {
namespace {

constexpr size_t kServers = 1000;
constexpr size_t kJobBytes = kGiB;
constexpr double kFill = 0.7;

class SimulatedCluster {
 public:
  // Servers of three sizes, filled by jobs of one.
  explicit SimulatedCluster(Redundancy redundancy) : redundancy_(redundancy) {
    double total = 0;
    for (size_t server = 0; server < kServers; ++server) {
      const uint64_t capacity = 256 * kMiB << server % 3;
      rooms_.push_back({capacity, capacity});
      total += static_cast<double>(capacity);
    }
    jobs_ = static_cast<size_t>(total * kFill * redundancy.data / redundancy.pieces() / kJobBytes);
    for (size_t extent = 0; extent < jobs_ * ExtentsOfAJob(); ++extent) extents_.push_back(Place());
  }

  // How full the emptiest and the fullest living server are.
  std::pair<double, double> Fullness() const {
    std::vector<double> shares;
    for (size_t server = 0; server < kServers; ++server) {
      if (!dead_[server])
        shares.push_back(1 - static_cast<double>(rooms_[server].free_bytes) / rooms_[server].capacity_bytes);
    }
    return {*std::min_element(shares.begin(), shares.end()), *std::max_element(shares.begin(), shares.end())};
  }

  // The chance that one job loses a page when this many servers die at the same moment.
  double ChanceOfLoss(size_t deaths) {
    constexpr size_t kTrials = 200;
    const std::vector<uint8_t> before = dead_;
    size_t stricken = 0;
    for (size_t trial = 0; trial < kTrials; ++trial) {
      for (size_t i = 0; i < deaths; ++i) dead_[LivingServer()] = 1;
      stricken += JobsWithLoss();
      dead_ = before;
    }
    return static_cast<double>(stricken) / (kTrials * jobs_);
  }

  void Kill() {
    const size_t server = LivingServer();
    dead_[server] = 1;
    rooms_[server].free_bytes = 0;
  }

  void Repair() {
    for (std::vector<size_t>& extent : extents_) {
      if (Missing(extent) == 0 || Missing(extent) > redundancy_.spare) continue;
      for (const size_t server : std::exchange(extent, Place())) {
        if (!dead_[server]) rooms_[server].free_bytes += fabric::kSlabBytes;
      }
    }
  }

  size_t JobsWithLoss() const {
    size_t stricken = 0;
    for (auto first = extents_.begin(); first != extents_.end(); first += ExtentsOfAJob()) {
      stricken += std::any_of(first, first + ExtentsOfAJob(),
                              [this](const auto& extent) { return Missing(extent) > redundancy_.spare; });
    }
    return stricken;
  }

 private:
  size_t ExtentsOfAJob() const { return kJobBytes / (fabric::kSlabBytes * redundancy_.data); }

  std::vector<size_t> Place() {
    std::vector<size_t> servers = placement_.Choose(rooms_, redundancy_.pieces());
    std::sort(servers.begin(), servers.end());
    servers.erase(std::unique(servers.begin(), servers.end()), servers.end());
    if (servers.size() != redundancy_.pieces()) FAIL("two pieces share a server, or one has none");
    for (const size_t server : servers) rooms_[server].free_bytes -= fabric::kSlabBytes;
    return servers;
  }

  size_t Missing(const std::vector<size_t>& extent) const {
    return std::count_if(extent.begin(), extent.end(), [this](size_t server) { return dead_[server]; });
  }

  size_t LivingServer() {
    while (true) {
      if (const size_t server = random_() % kServers; !dead_[server]) return server;
    }
  }

  const Redundancy redundancy_;
  client::Placement placement_{1};
  std::mt19937_64 random_{2};
  std::vector<client::Placement::FreeSpace> rooms_;
  std::vector<uint8_t> dead_ = std::vector<uint8_t>(kServers);
  size_t jobs_ = 0;
  std::vector<std::vector<size_t>> extents_;
};

TEST_CASE("on 1,000 servers placement fills none early, and repair outlasts the death of a tenth") {
  const Redundancy redundancy = *Redundancy::Parse(GENERATE("none", "copies=2", "copies=3", "4+2"));
  SimulatedCluster cluster(redundancy);
  const auto [emptiest, fullest] = cluster.Fullness();
  std::printf("%s: servers are %.0f%% to %.0f%% full; chance that a 1 GiB job loses a page if at once",
              redundancy.ToString().c_str(), 100 * emptiest, 100 * fullest);
  CHECK(fullest < kFill + 0.1);
  CHECK(emptiest > kFill - 0.15);
  for (const size_t deaths : {1, 2, 3, 10}) {
    const double chance = cluster.ChanceOfLoss(deaths);
    std::printf(", %zu die: %.3f%%", deaths, 100 * chance);
    if (deaths <= redundancy.spare) CHECK(chance == 0);
  }
  std::puts("");
  if (redundancy.spare == 0) return;

  for (size_t deaths = 1; deaths <= kServers / 10; ++deaths) {
    cluster.Kill();
    if (deaths % redundancy.spare == 0) cluster.Repair();
  }
  std::printf("  after 100 deaths with repair: %.0f%% to %.0f%% full\n", 100 * cluster.Fullness().first,
              100 * cluster.Fullness().second);
  CHECK(cluster.JobsWithLoss() == 0);
  CHECK(cluster.Fullness().second < 0.95);
}

}  // namespace
}  // namespace farheap::testing
