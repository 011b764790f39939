#include "pager/policy/stall_controller.h"

#include "pager/policy/budget_history.h"
#include "tests/catch.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

constexpr PageCount kLocal = 1'000'000;

// A tenth of a second of work, in which the last order was carried out.
PagingPeriod Working(const StallController::Decision& last, Duration stalled, PageCount cold = 0) {
  return {.length = milliseconds(100),
          .stalled = stalled,
          .misses = static_cast<uint64_t>(stalled / std::chrono::microseconds(100)),
          .worked = true,
          .reclaimed = last.reclaim.pages,
          .spare = kLocal,
          .cold = cold};
}

TEST_CASE("Cold pages leave far faster than trials") {
  const auto settled_order = [](PageCount cold) {
    StallController controller(0.01);
    StallController::Decision last;
    for (int i = 0; i < 300; ++i) last = controller.Update(Working(last, {}, cold));
    return last.reclaim;
  };
  CHECK(settled_order(0).kind == ReclaimOrder::Kind::kTrial);
  CHECK(settled_order(kLocal).kind == ReclaimOrder::Kind::kCold);
  CHECK(settled_order(kLocal).pages > settled_order(0).pages * 20);
}

TEST_CASE("A surge of misses starts a refill, and nothing is taken until it is made up for") {
  StallController controller(0.05);
  StallController::Decision last;
  for (int i = 0; i < 5; ++i) last = controller.Update(Working(last, milliseconds(80)));
  CHECK(last.refill);
  for (int i = 0; i < 50; ++i) {
    last = controller.Update(Working(last, {}, kLocal));
    CHECK((!last.refill && last.reclaim.pages == 0));
  }
  for (int i = 0; i < 100; ++i) last = controller.Update(Working(last, {}, kLocal));
  CHECK(last.reclaim.pages > 0);
}

TEST_CASE("A scan starts no refill") {
  StallController controller(0.05);
  PagingPeriod period = Working({}, milliseconds(90));
  period.stalled_in_scans = period.stalled;
  for (int i = 0; i < 50; ++i) CHECK(!controller.Update(period).refill);
}

TEST_CASE("The job keeps its minimum") {
  StallController controller(0.05);
  PagingPeriod period = Working({}, {}, kLocal);
  period.spare = 0;
  for (int i = 0; i < 50; ++i) CHECK(controller.Update(period).reclaim.pages == 0);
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
