// Large clusters. The first test uses the product's Placement alone, and counts the losses that it allows.
// The others run the whole Store on simulated servers, under a simulated clock.

#include <cstring>

#include "client/directory/placement.h"
#include "client/testing/simulated_cluster.h"
#include "tests/catch.h"

namespace farheap::testing {
namespace {

constexpr size_t kServers = 1000;
constexpr size_t kJobBytes = kGiB;
constexpr double kFill = 0.7;

class PlacedJobs {
 public:
  // Servers of three sizes, filled by jobs of one.
  explicit PlacedJobs(Redundancy redundancy) : redundancy_(redundancy) {
    double total = 0;
    for (size_t server = 0; server < kServers; ++server) {
      const uint64_t capacity = 256 * kMiB << server % 3;
      rooms_.push_back({capacity, capacity});
      total += static_cast<double>(capacity);
    }
    jobs_ = static_cast<size_t>(total * kFill * redundancy.data / redundancy.pieces() / kJobBytes);
    for (size_t job = 0; job < jobs_; ++job) {
      for (auto& room : rooms_) room.held_slabs = 0;
      for (size_t extent = 0; extent < ExtentsOfAJob(); ++extent) extents_.push_back(Place());
    }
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
    std::vector<size_t> servers = redundancy_.pieces() == 1 ? placement_.ChooseOne(rooms_)
                                                            : placement_.Choose(rooms_, redundancy_.pieces());
    std::sort(servers.begin(), servers.end());
    servers.erase(std::unique(servers.begin(), servers.end()), servers.end());
    if (servers.size() != redundancy_.pieces()) FAIL("two pieces share a server, or one has none");
    for (const size_t server : servers) {
      rooms_[server].free_bytes -= fabric::kSlabBytes;
      ++rooms_[server].held_slabs;
    }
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

TEST_CASE(
    "on 1,000 servers placement keeps the pieces of a page apart, and a job without redundancy together") {
  const Redundancy redundancy = *Redundancy::Parse(GENERATE("none", "copies=2", "copies=3", "4+2"));
  PlacedJobs cluster(redundancy);
  const auto [emptiest, fullest] = cluster.Fullness();
  std::printf("%s: servers are %.0f%% to %.0f%% full; chance that a 1 GiB job loses a page if at once",
              redundancy.ToString().c_str(), 100 * emptiest, 100 * fullest);
  if (redundancy.spare > 0) {
    CHECK(fullest < kFill + 0.1);
    CHECK(emptiest > kFill - 0.15);
  } else {
    // A job fills one server before it takes another, so it depends on a few of the thousand.
    CHECK(cluster.ChanceOfLoss(1) < 0.005);
  }
  for (const size_t deaths : {1, 2, 3, 10}) {
    const double chance = cluster.ChanceOfLoss(deaths);
    std::printf(", %zu die: %.3f%%", deaths, 100 * chance);
    if (deaths <= redundancy.spare) CHECK(chance == 0);
  }
  std::puts("");
}

// A store that has filled 200 simulated servers of three sizes to 60%.
class SimulatedJob {
 public:
  static constexpr size_t kServerCount = 200;

  explicit SimulatedJob(Redundancy redundancy) {
    uint64_t total = 0;
    for (size_t i = 0; i < kServerCount; ++i) {
      cluster_.AddServer(8 * kMiB << i % 3);
      total += cluster_.servers().back().state.capacity_bytes;
    }
    auto store = cluster_.OpenStore(redundancy, 1);
    if (!store) FAIL(store.error().message);
    store_ = std::move(*store);
    while (slots_.size() < total * 6 / 10 * redundancy.data / redundancy.pieces() / kPageSize) {
      RunUntil([&] { return store_->write_credits() > 0; });
      slots_.push_back(store_->Put(Contents(slots_.size())));
    }
    RunUntil([&] { return store_->Counters().held_bytes == 0; });
  }

  Store* operator->() { return store_.get(); }
  size_t pages() const { return slots_.size(); }

  // Kills a random living server, and returns its index.
  size_t Kill() {
    while (true) {
      const size_t index = random_() % kServerCount;
      if (!std::exchange(cluster_.servers()[index].dead, true)) return index;
    }
  }

  // Runs the store until it has noticed that this server is dead, and has rebuilt all that can be.
  void RunUntilRepaired(size_t server) {
    RunUntil([&] { return store_->Servers()[server].state != "up"; });
    RunUntil([&] { return store_->Counters().pages_degraded + store_->Counters().held_bytes == 0; });
  }

  // Reads every page, and returns how many are lost. A wrong byte fails the test.
  size_t CountLostPages() {
    size_t lost = 0;
    for (size_t first = 0; first < pages(); first += Store::kUsualFetchPages) {
      const auto slots = std::span(slots_).subspan(first, std::min(Store::kUsualFetchPages, pages() - first));
      RunUntil([&] { return store_->Fetch(slots, first, Urgency::kDemand); });
      RunUntil([&] { return arrival_.has_value(); });
      for (size_t i = 0; i < slots.size(); ++i) {
        if (arrival_->IsLost(i)) {
          ++lost;
        } else if (std::memcmp(&arrival_->bytes[i * kPageSize], Contents(first + i).data(), kPageSize) != 0) {
          FAIL("page " << first + i << " has wrong bytes");
        }
      }
      store_->Recycle(*std::exchange(arrival_, std::nullopt));
    }
    return lost;
  }

  // How full the emptiest and the fullest living server are, in percent.
  std::pair<double, double> Fullness() {
    std::pair<double, double> range{100, 0};
    for (const SimulatedServer& server : cluster_.servers()) {
      if (server.dead) continue;
      range = {std::min(range.first, 100 * server.fullness()),
               std::max(range.second, 100 * server.fullness())};
    }
    return range;
  }

 private:
  // Each block starts with a number that no other block has. The rest is zeros, which the servers omit.
  PageBytes Contents(uint64_t page) {
    for (size_t at = 0; at < kPageSize; at += SimulatedServer::kBlockBytes) {
      const uint64_t word = (page * kPageSize + at + 1) * 0x9e3779b97f4a7c15;
      std::memcpy(&contents_[at], &word, sizeof word);
    }
    return contents_;
  }

  template <typename Condition>
  void RunUntil(Condition holds) {
    for (size_t turns = 0; !holds(); ++turns) {
      if (turns > 0 && (!cluster_.Sleep(*store_) || turns > 200'000)) FAIL("the store makes no progress");
      if (Arrival arrival; store_->Poll({&arrival, 1}) == 1) arrival_ = arrival;
    }
  }

  SimulatedCluster cluster_;
  std::unique_ptr<Store> store_;
  std::vector<Slot> slots_;
  std::optional<Arrival> arrival_;
  std::mt19937_64 random_{2};
  std::array<std::byte, kPageSize> contents_{};
};

TEST_CASE("the store keeps every page while a tenth of its servers die one by one") {
  const Redundancy redundancy = *Redundancy::Parse(GENERATE("copies=2", "copies=3", "4+2"));
  SimulatedJob job(redundancy);
  const auto before = job.Fullness();
  for (size_t deaths = 0; deaths < SimulatedJob::kServerCount / 10; ++deaths)
    job.RunUntilRepaired(job.Kill());
  const size_t lost = job.CountLostPages();
  std::printf(
      "%s: %zu pages on 200 servers, %.0f%% to %.0f%% full; after 20 deaths %.0f%% to %.0f%% full, %zu "
      "repairs, %zu lost\n",
      redundancy.ToString().c_str(), job.pages(), before.first, before.second, job.Fullness().first,
      job.Fullness().second, size_t{job->Counters().pages_repaired}, lost);
  CHECK(lost == 0);
  CHECK_FALSE(job->LossReason());
  CHECK(job->Counters().pages_repaired > 0);
  CHECK(job->Counters().remote_bytes == job.pages() * kPageSize / redundancy.data * redundancy.pieces());
}

// This shows that the test above passes only because of repair.
TEST_CASE("the same servers dying at once lose pages, and the store says so") {
  SimulatedJob job(*Redundancy::Parse("copies=2"));
  for (size_t deaths = 0; deaths < SimulatedJob::kServerCount / 10; ++deaths) job.Kill();
  const size_t lost = job.CountLostPages();
  std::printf("copies=2: 20 deaths at once lose %zu of %zu pages\n", lost, job.pages());
  CHECK(lost > 0);
  CHECK(job->LossReason());
}

TEST_CASE("a server is waited for as long as it may keep the pages, and no longer") {
  using std::chrono::seconds;
  const seconds grace(GENERATE(10, 120, 900));
  const bool comes_back = GENERATE(true, false);
  SimulatedCluster cluster;
  cluster.AddServer(8 * kMiB);
  SimulatedServer& server = cluster.servers().front();
  server.state.grace = grace;
  const std::unique_ptr<Store> store = std::move(*cluster.OpenStore({}, 1));
  const auto run_for = [&](Duration duration) {
    for (const Time end = cluster.now() + duration; cluster.now() < end;) {
      store->Poll({});
      if (!cluster.Sleep(*store)) break;
    }
  };
  store->Put(std::array<std::byte, kPageSize>{std::byte{1}});
  run_for(seconds(1));
  REQUIRE(store->Counters().remote_bytes == kPageSize);
  server.dead = server.stopped = true;
  run_for(3 * grace + seconds(100));
  server.stopped = false;
  run_for(grace + seconds(25));
  CHECK_FALSE(store->LossReason());
  server.dead = !comes_back;
  run_for(seconds(10));
  CHECK(store->LossReason().has_value() != comes_back);
}

}  // namespace
}  // namespace farheap::testing
