#include "pager/policy/stall_controller.h"

#include <catch2/catch.hpp>

#include "pager/policy/budget_history.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

TEST_CASE("Stalls that no eviction causes do not grow the budget") {
  StallController controller(0.05, 64 * kMiB);
  for (int i = 0; i < 100; ++i)
    CHECK(controller.Update({milliseconds(100), milliseconds(90), 0, 32 * kMiB}, 4 * kMiB, kGiB) ==
          64 * kMiB);
}

TEST_CASE("The budget stays from the least to the most") {
  StallController controller(0.05, 64 * kMiB);
  uint64_t budget = 0;
  for (int i = 0; i < 1000; ++i)
    budget = controller.Update({milliseconds(100), {}, 0, budget}, 16 * kMiB, 80 * kMiB);
  CHECK(budget == 16 * kMiB);
  CHECK(controller.Update({milliseconds(100), milliseconds(100), kGiB, budget}, 16 * kMiB, 80 * kMiB) ==
        80 * kMiB);
}

TEST_CASE("The history has the budgets that lasted, in order") {
  BudgetHistory history;
  history.Add(kGiB, {milliseconds(2000), milliseconds(10)});
  history.Add(256 * kMiB, {milliseconds(100)});
  for (int i = 0; i < 2; ++i) history.Add(64 * kMiB, {milliseconds(600), milliseconds(300)});
  const std::vector<BudgetHistory::Point> points = history.Points();
  REQUIRE(points.size() == 2);
  CHECK((points[0].budget_bytes == 64 * kMiB && points[0].stalled == milliseconds(600) &&
         points[1].budget_bytes == kGiB));
}

}  // namespace
}  // namespace farheap
