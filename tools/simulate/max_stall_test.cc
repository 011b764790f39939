// --max-stall on the product's pager, over simulated time.

#include <random>
#include <span>

#include "pager/policy/tuning.h"
#include "tests/catch.h"
#include "tools/simulate/replay.h"

namespace farheap::simulate {
namespace {

using namespace std::chrono_literals;

constexpr size_t kPages = 16384;

struct Summary {
  Summary(const std::vector<Second>& course, size_t from, size_t to) {
    for (const Second& second : std::span(course).subspan(from, to - from)) {
      stalled += second.stalled / static_cast<double>(to - from);
      least = std::min(least, static_cast<double>(second.budget_pages));
      most = std::max(most, static_cast<double>(second.budget_pages));
    }
  }
  double stalled = 0;
  double least = kPages;
  double most = 0;
};

uint32_t Any(std::mt19937& random, uint32_t first, uint32_t count) {
  return (first + random() % count) * 7919 % kPages;
}

Hits AnyHits() {
  const Hits hits = GENERATE(Hits::kUnseen, Hits::kSeen);
  UNSCOPED_INFO((hits == Hits::kSeen ? "with hits" : "without hits"));
  return hits;
}

TEST_CASE("Under a steady load the budget settles at the hot set") {
  std::mt19937 random(1);
  const Summary late(
      ReplayWithMaxStall({kPages, 0.05, 180, AnyHits()}, [&](int) { return Any(random, 0, 3000); }), 120,
      180);
  CHECK(late.stalled < 0.05);
  CHECK(late.most < 1.2 * 3000);
  CHECK(late.most < 1.05 * late.least);
}

TEST_CASE("Under a skewed load the budget settles where the stalls are just under the limit") {
  std::mt19937 random(1);
  std::vector<double> weights;
  for (size_t rank = 1; rank <= kPages; ++rank) weights.push_back(std::pow(rank, -1.6));
  std::discrete_distribution<uint32_t> zipf(weights.begin(), weights.end());
  const Hits hits = AnyHits();
  const Summary late(
      ReplayWithMaxStall({kPages, 0.05, 240, hits}, [&](int) { return Any(random, zipf(random), 1); }), 180,
      240);
  CHECK((late.stalled > 0.02 && late.stalled < 0.05));
  CHECK(late.most < 0.75 * kPages);
  // Without hits, the hot pages have to be tried again now and then.
  CHECK(late.most < (hits == Hits::kSeen ? 1.1 : 1.2) * late.least);
}

TEST_CASE("When the hot set shifts the budget grows within seconds, and then lets the old one go") {
  std::mt19937 random(1);
  const Hits hits = AnyHits();
  // Without hits, each hot page that the refill has brought back costs a miss before it is known.
  const int settled = hits == Hits::kSeen ? 140 : 300;
  const auto course = ReplayWithMaxStall({kPages, 0.05, settled + 100, hits}, [&](int second) {
    return second < 100 ? Any(random, 0, 2000) : Any(random, 2000, 6000);
  });
  CHECK(Summary(course, 106, 110).stalled < 0.05);
  const Summary late(course, settled, course.size());
  CHECK(late.most < 1.15 * 6000);
  CHECK(late.stalled < 0.05);
  CHECK(late.most < 1.05 * late.least);
}

TEST_CASE(
    "Under a load that comes in bursts the stalls keep to the limit, and the budget does not follow each "
    "one") {
  std::mt19937 random(1);
  const auto load = [&](int second) {
    return second % 10 < 2 ? std::optional(Any(random, 0, 5000)) : std::nullopt;
  };
  const Hits hits = AnyHits();
  // Trials are made only during the bursts.
  const int settled = hits == Hits::kSeen ? 150 : 600;
  const Summary late(ReplayWithMaxStall({kPages, 0.05, settled + 150, hits}, load), settled, settled + 150);
  CHECK(late.stalled < 0.05);
  CHECK(late.most < 1.25 * 5000);
  CHECK(late.most < 1.2 * late.least);
}

TEST_CASE("Load that returns after a long sleep is under the limit within two seconds") {
  std::mt19937 random(1);
  const auto course = ReplayWithMaxStall({kPages, 0.05, 85, AnyHits()}, [&](int second) {
    return second < 5 || second >= 75 ? std::optional(Any(random, 0, 6000)) : std::nullopt;
  });
  CHECK(course[74].budget_pages < kPages / 4);
  CHECK(Summary(course, 77, 85).stalled < 0.05);
}

TEST_CASE("A job that sleeps gives up no more than can be refilled at once") {
  constexpr size_t kLarge = 8 * kPages;
  const auto course = ReplayWithMaxStall({kLarge, 0.05, 200, AnyHits()}, [](int) { return std::nullopt; });
  CHECK(kLarge - course.back().budget_pages == Approx(kTuning.most_unproven_bytes / kPageSize).epsilon(0.02));
}

TEST_CASE("Without hits, cold memory that lies together is found within a limit of 1%") {
  constexpr uint32_t kRun = 256;
  constexpr uint32_t kRuns = 1024;
  std::mt19937 random(1);
  const Service service{kRuns * kRun, 0.01, 90, Hits::kUnseen, {.access = 10us, .miss = 150us}};
  const auto course = ReplayWithMaxStall(service, [&](int) {
    return static_cast<uint32_t>(random() % (kRuns * 2 / 5) * 2654435761U % kRuns * kRun + random() % kRun);
  });
  CHECK(course.back().budget_pages < service.pages * 55 / 100);
  CHECK(Summary(course, 0, 90).stalled < 0.01);
}

TEST_CASE("Without hits, cold memory that a service loads after its start is found too") {
  std::mt19937 random(1);
  const Service service{8 * kPages, 0.01, 90, Hits::kUnseen, {.access = 10us, .miss = 150us}, 7 * kPages};
  const auto course = ReplayWithMaxStall(service, [&](int) { return 7 * kPages + random() % kPages; });
  CHECK(course.back().budget_pages < 2 * kPages);
}

// A heap that is smaller by some factor takes the same course, if everything costs that much more.
void CheckScatteredColdPages(uint32_t smaller_by) {
  const uint32_t pages = 64 * kGiB / kPageSize / smaller_by;
  const uint32_t hot = pages / 5 * 2;
  const Costs real;
  const Costs costs{1us * smaller_by, real.miss * smaller_by, real.prefetched_page * smaller_by,
                    real.look * smaller_by};
  std::mt19937 random(1);
  const auto course = ReplayWithMaxStall({pages, 0.01, 300, Hits::kSeen, costs}, [&](int) {
    return static_cast<uint32_t>(random() % hot * 2654435761U % pages);
  });
  CHECK(pages - course.back().budget_pages > (pages - hot) / 10 * 9);
  CHECK(Summary(course, 0, 300).stalled < 0.01);
}

TEST_CASE("With hits, nine in ten scattered cold pages leave within five minutes") {
  CheckScatteredColdPages(128);
}

TEST_CASE("The same holds at the full size of 64 GiB", "[.large]") { CheckScatteredColdPages(1); }

}  // namespace
}  // namespace farheap::simulate
