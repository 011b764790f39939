// --max-stall 5% on the product's pager, over simulated time.

#include <catch2/catch.hpp>
#include <random>
#include <span>

#include "tools/simulate/replay.h"

namespace farheap::simulate {
namespace {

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

TEST_CASE("Under a steady load the budget settles at the hot set") {
  std::mt19937 random(1);
  const Summary late(ReplayWithMaxStall(kPages, 0.05, 180, [&](int) { return Any(random, 0, 3000); }), 120,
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
  const Summary late(ReplayWithMaxStall(kPages, 0.05, 240, [&](int) { return Any(random, zipf(random), 1); }),
                     180, 240);
  CHECK((late.stalled > 0.02 && late.stalled < 0.05));
  CHECK(late.most < 0.75 * kPages);
  CHECK(late.most < 1.1 * late.least);
}

TEST_CASE("When the hot set shifts the budget grows within seconds, and then lets the old one go") {
  std::mt19937 random(1);
  const auto course = ReplayWithMaxStall(kPages, 0.05, 300, [&](int second) {
    return second < 100 ? Any(random, 0, 2000) : Any(random, 2000, 6000);
  });
  CHECK(Summary(course, 106, 110).stalled < 0.05);
  CHECK(Summary(course, 200, 300).most < 1.15 * 6000);
  const Summary late(course, 240, 300);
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
  const Summary late(ReplayWithMaxStall(kPages, 0.05, 300, load), 150, 300);
  CHECK(late.stalled < 0.05);
  CHECK(late.most < 1.25 * 5000);
  CHECK(late.most < 1.2 * late.least);
}

}  // namespace
}  // namespace farheap::simulate
