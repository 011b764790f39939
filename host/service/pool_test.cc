#include "host/service/pool.h"

#include <deque>
#include <random>

#include "common/base/page.h"
#include "tests/catch.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr Duration kTick = milliseconds(50);

// A job that reads `hot` bytes at random, and hears its grants late.
struct Model {
  uint64_t hot = 0;
  uint64_t local = 0;
  uint64_t budget = 0;
  bool stopped = false;
  bool lies = false;
  uint32_t heard = 0;
  std::deque<Pool::Grant> unread;

  double Stalled() const {
    return hot <= local ? 0
                        : std::min(0.95, 10.0 * static_cast<double>(hot - local) / static_cast<double>(hot));
  }
};

struct Simulation {
  explicit Simulation(uint64_t mib) : pool(mib * kMiB) {}

  Model& Add(uint64_t hot_mib, Pool::Terms terms = {}) {
    const Pool::JobId id = next_id++;
    REQUIRE(pool.Join(id, terms, {.wanted_bytes = UINT64_MAX}, now));
    return models[id] = {.hot = hot_mib * kMiB};
  }

  void Run(Duration time) {
    for (const Time end = now + time; now < end; now += kTick) {
      for (const Pool::Grant& grant : pool.Run(now)) models.at(grant.job).unread.push_back(grant);
      uint64_t used = 0;
      for (auto& [id, model] : models) {
        if (!model.stopped) Step(id, model);
        used += model.lies ? 0 : std::max(model.local, model.budget);
      }
      if (used > pool.bytes()) FAIL("the jobs use " << used);
    }
  }

  void Step(Pool::JobId id, Model& model) {
    for (; !model.unread.empty() && random() % 3 != 0; model.unread.pop_front()) {
      model.budget = model.unread.front().bytes;
      model.heard = model.unread.front().number;
    }
    model.local = model.local > model.budget
                      ? std::max(model.budget, model.local - std::min(model.local, 8 * kMiB))
                      : std::max(model.local, std::min({model.budget, model.hot, model.local + 8 * kMiB}));
    const double stalled = model.Stalled();
    PoolReport report{
        .budget_bytes = model.budget,
        .local_bytes = model.local,
        .wanted_bytes = UINT64_MAX,
        .evicted_bytes = model.local == model.budget ? static_cast<uint64_t>(stalled * 150 * kMiB) : 0,
        .stalled_ppm = static_cast<uint64_t>(stalled * 1e6)};
    if (stalled > 0) report.gain = report.stalled_ppm * kGiB / (model.hot - model.local + model.local / 8);
    if (model.lies) report = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
    if (model.budget > 0) pool.OnReport(id, model.heard, report, now);
  }

  Pool pool;
  std::map<Pool::JobId, Model> models;
  Pool::JobId next_id = 0;
  Time now = Time() + std::chrono::hours(1);
  std::mt19937_64 random{1};
};

TEST_CASE("A busy job gets the memory of an idle one, down to that one's minimum") {
  Simulation simulation(128);
  Model& first = simulation.Add(100, {.min_bytes = 20 * kMiB});
  simulation.Run(seconds(5));
  CHECK(first.Stalled() == 0);
  first.hot = 0;
  Model& second = simulation.Add(90);
  simulation.Run(seconds(8));
  CHECK(second.Stalled() == 0);
  second.hot = 500 * kMiB;
  simulation.Run(seconds(20));
  CHECK(first.budget == 20 * kMiB);
}

TEST_CASE("Memory goes to the job that it helps most, and then stays there") {
  Simulation simulation(256);
  const Model& hopeless = simulation.Add(20'000);
  simulation.Run(seconds(5));
  const Model& helped = simulation.Add(150);
  simulation.Run(seconds(60));
  double stalled = 0;
  for (int i = 0; i < 600; ++i) {
    simulation.Run(milliseconds(100));
    stalled += helped.Stalled() / 600;
    CHECK(helped.budget > 140 * kMiB);
    CHECK(hopeless.budget > 70 * kMiB);
  }
  CHECK(stalled < 0.03);
}

TEST_CASE("Of two jobs alike, the one with more weight gets more") {
  Simulation simulation(256);
  const Model& light = simulation.Add(2000);
  const Model& heavy = simulation.Add(2000, {.weight = 4});
  simulation.Run(seconds(120));
  CHECK(heavy.budget > 3 * light.budget);
}

TEST_CASE("A stopped job keeps its memory, and the others start and trade without it") {
  Simulation simulation(128);
  Model& stopped = simulation.Add(60);
  Model& other = simulation.Add(60);
  simulation.Run(seconds(10));
  stopped.stopped = true;
  other.hot = 0;
  const Model& late = simulation.Add(45);
  simulation.Run(seconds(15));
  CHECK(late.Stalled() == 0);
  other.stopped = true;
  simulation.models.at(2).stopped = true;
  const Model& last = simulation.Add(1);
  simulation.Run(seconds(1));
  CHECK(last.budget >= 4 * kMiB);
}

TEST_CASE("A user who lies leaves another user an equal share") {
  Simulation simulation(128);
  simulation.Add(1, {.user = 1000, .min_bytes = 124 * kMiB, .weight = UINT64_MAX}).lies = true;
  simulation.Run(seconds(5));
  const Model& honest = simulation.Add(55, {.user = 1001});
  simulation.Run(seconds(20));
  for (int i = 0; i < 100; ++i) {
    simulation.Run(milliseconds(300));
    CHECK(honest.budget > 50 * kMiB);
  }
}

TEST_CASE("A user cannot keep a pool by going away, or by claiming to give memory up") {
  Simulation simulation(64);
  const bool goes_away = GENERATE(true, false);
  const Pool::Terms liar{.user = 1000};
  REQUIRE(simulation.pool.Join(99, liar, {.budget_bytes = UINT64_MAX}, simulation.now));
  simulation.models[99].stopped = simulation.models[99].lies = true;
  if (goes_away) simulation.pool.Disconnect(99);
  const Model& honest = simulation.Add(20, {.user = 1001, .min_bytes = 8 * kMiB});
  for (uint64_t i = 0; i < 200; ++i) {
    const PoolReport report{.local_bytes = (64 - i % 2) * kMiB, .wanted_bytes = UINT64_MAX};
    if (!goes_away)
      simulation.pool.OnReport(99, simulation.pool.jobs().at(99).grants, report, simulation.now);
    simulation.Run(milliseconds(100));
  }
  CHECK(honest.budget >= 20 * kMiB);
}

TEST_CASE("A job that waits in vain for its minimum does not hold up one that fits") {
  Simulation simulation(64);
  Model& stopped = simulation.Add(60);
  simulation.Run(seconds(5));
  stopped.stopped = true;
  const Model& large = simulation.Add(1, {.min_bytes = 8 * kMiB});
  const Model& small = simulation.Add(1);
  simulation.Run(seconds(2));
  CHECK(large.budget == 0);
  CHECK(small.budget == 4 * kMiB);
}

TEST_CASE("A job whose minimum does not fit is refused") {
  Simulation simulation(64);
  simulation.Add(1, {.min_bytes = 48 * kMiB});
  const Status joined = simulation.pool.Join(9, {.min_bytes = 32 * kMiB}, {}, simulation.now);
  REQUIRE_FALSE(joined);
  CHECK_THAT(joined.error().message, ContainsSubstring("leave 16"));
}

TEST_CASE("The sum holds while jobs come, go, stop and change at random") {
  Simulation simulation(2048);
  std::mt19937_64& random = simulation.random;
  for (int step = 0; step < 1500; ++step) {
    if (simulation.models.size() < 200)
      simulation.Add(random() % 40, {.min_bytes = random() % 8 * kMiB, .weight = 1 + random() % 4});
    const auto one =
        std::next(simulation.models.begin(), static_cast<long>(random() % simulation.models.size()));
    one->second.hot = random() % 80 * kMiB;
    one->second.stopped = random() % 10 == 0;
    if (random() % 4 == 0) {
      simulation.pool.Leave(one->first);
      simulation.models.erase(one);
    }
    simulation.Run(kTick);
  }
  simulation.Run(seconds(3));
  for (const auto& [id, model] : simulation.models) CHECK((model.stopped || model.budget >= 4 * kMiB));
}

}  // namespace
}  // namespace farheap
