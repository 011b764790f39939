#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "pager/policy/heat_policy.h"
#include "tests/catch.h"

namespace farheap {
namespace {

using Pages = std::vector<uint64_t>;

PageKey Key(uint64_t page, SpaceId space = {}) { return {space, PageNumber{page}}; }

std::vector<FrameId> AdmitNew(HeatPolicy& policy, uint64_t first, size_t count) {
  std::vector<FrameId> frames;
  for (size_t i = 0; i < count; ++i)
    frames.push_back(policy.Admit(Key(first + i), Admission::kFirstTouch, {}));
  return frames;
}

Pages TakeAll(HeatPolicy& policy) {
  Pages pages;
  while (const std::optional<FrameId> victim = policy.TakeVictim())
    pages.push_back(Index(policy.key(*victim).page));
  return pages;
}

TEST_CASE("a run of new pages leaves in order, even from far past the capacity") {
  HeatPolicy policy(1024);
  AdmitNew(policy, 0, 5000);
  Pages expected(5000);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(TakeAll(policy) == expected);
  CHECK(policy.candidates() == 0);
}

TEST_CASE("cold and demoted pages leave first, withdrawn ones never, and returned ones last") {
  HeatPolicy policy(1024);
  const std::vector<FrameId> frames = AdmitNew(policy, 0, 5);
  policy.Admit(Key(9), Admission::kCold, {});
  policy.Demote(frames[3]);
  policy.Withdraw(frames[1]);
  policy.Demote(frames[1]);
  policy.Touch(frames[1]);
  policy.Withdraw(frames[0]);
  policy.Return(frames[0]);
  CHECK(TakeAll(policy) == Pages{9, 3, 2, 4, 0});
}

TEST_CASE("a cold page that no look has found in use leaves before one that has only paused") {
  HeatPolicy policy(1024);
  const FrameId paused = AdmitNew(policy, 0, 1)[0];
  for (const bool used : {true, true, false}) policy.OnLook(paused, used);
  for (const uint64_t page : {1, 2}) policy.OnLook(policy.Admit(Key(page), Admission::kCold, {}), page == 2);
  CHECK(TakeAll(policy) == Pages{1, 0, 2});
}

TEST_CASE(
    "with hits, the page that has been unused for longest is the oldest, and grows cold by work alone") {
  HeatPolicy policy(1024);
  const std::vector<FrameId> frames = AdmitNew(policy, 0, 3);
  // The last page falls out of use first, and the first one never.
  for (size_t look = 0; look < 3; ++look) {
    for (size_t i = 0; i < frames.size(); ++i) policy.OnLook(frames[i], look + i < 3 || i == 0);
  }
  CHECK(policy.cold_pages() == 0);
  policy.NoteActivity(kTuning.cold_after);
  CHECK(policy.cold_pages() == 0);
  for (size_t i = 0; i < frames.size(); ++i) policy.OnLook(frames[i], i == 0);
  CHECK(policy.cold_pages() == 2);
  CHECK(policy.TakeOldest() == frames[2]);
  CHECK(policy.TakeOldest() == frames[1]);
  CHECK(!policy.TakeOldest());
}

TEST_CASE("the pages of a pass replace each other, and leave first when it is over") {
  HeatPolicy policy(16384);
  AdmitNew(policy, 0, 1000);
  policy.OpenWindow(0);
  for (uint64_t page = 5000; page < 5000 + kTuning.first_window + 10; ++page)
    policy.Admit(Key(page), Admission::kPass, {});
  CHECK(policy.window_excess() == 10);
  for (uint64_t i = 0; i < 10; ++i) CHECK(policy.key(policy.TakeVictim().value()) == Key(5000 + i));
  CHECK(policy.key(policy.TakeVictim().value()) == Key(0));
  policy.CloseWindow();
  CHECK(TakeAll(policy).front() == 5010);
}

TEST_CASE("a page that came straight back, or was written to, outstays newer ones") {
  HeatPolicy policy(1024);
  const std::vector<FrameId> frames = AdmitNew(policy, 0, 1024);
  const EvictionHistory history = policy.Evicted(policy.TakeVictim().value());
  policy.Admit(Key(0), Admission::kMiss, history);
  policy.Touch(frames[7]);
  AdmitNew(policy, 2000, 1024);
  const Pages order = TakeAll(policy);
  CHECK(std::find(order.begin(), order.end(), 2000) < std::find(order.begin(), order.end(), 0));
  CHECK(std::find(order.begin(), order.end(), 2000) < std::find(order.begin(), order.end(), 7));
}

TEST_CASE("under the smallest budget, a page stays for half of it however hot the others are") {
  constexpr size_t kCapacity = 1024;
  HeatPolicy policy{PageCount(kCapacity)};
  std::map<PageNumber, EvictionHistory> far;
  std::map<PageNumber, size_t> admitted_at;
  std::mt19937_64 random(1);
  size_t shortest = SIZE_MAX;
  for (size_t now = 0; now < 20'000;) {
    const PageNumber page{random() % (random() % 4 == 0 ? 8 * kCapacity : kCapacity)};
    if (!admitted_at.emplace(page, now).second) continue;
    policy.Admit({{}, page}, Admission::kMiss, far[page]);
    ++now;
    for (size_t left = policy.candidates() == kCapacity ? 256 : 0; left > 0; --left) {
      const FrameId victim = policy.TakeVictim().value();
      const PageNumber leaving = policy.key(victim).page;
      shortest = std::min(shortest, now - admitted_at.extract(leaving).mapped());
      far[leaving] = policy.Evicted(victim);
    }
  }
  CHECK(shortest >= kCapacity / 2);
}

TEST_CASE("no sequence of calls loses a frame, repeats one or changes its key") {
  struct Held {
    FrameId frame;
    PageKey key;
    bool in_order;
  };
  std::mt19937_64 random(GENERATE(1, 2, 3));
  const auto random_key = [&] {
    return PageKey{static_cast<SpaceId>(random()), PageNumber{random() >> (64 - kPageNumberBits)}};
  };
  HeatPolicy policy(64);
  std::vector<Held> held;
  EvictionHistory history;
  for (int step = 0; step < 20'000; ++step) {
    const uint64_t action = held.empty() ? 0 : random() % 11;
    if (action < 3) {
      const PageKey key = random_key();
      held.push_back({policy.Admit(key, static_cast<Admission>(random() % 4), history), key, true});
      continue;
    }
    auto one = held.begin() + static_cast<ptrdiff_t>(random() % held.size());
    REQUIRE(policy.key(one->frame) == one->key);
    if (action == 3) policy.Touch(one->frame);
    if (action == 4) policy.Demote(one->frame);
    if (action == 5) policy.Rekey(one->frame, one->key = random_key());
    if (action == 6) policy.SetCapacity(PageCount(random() % 2000));
    if (action == 4 && !std::exchange(one->in_order, true)) policy.Postpone(one->frame);
    if (action == 7 || action == 8) {
      one->in_order = action == 7;
      one->in_order ? policy.Return(one->frame) : policy.Withdraw(one->frame);
    } else if (action == 9) {
      policy.Forget(one->frame);
      held.erase(one);
    } else if (const std::optional<FrameId> victim = action == 10 ? policy.TakeVictim() : std::nullopt) {
      one = std::find_if(held.begin(), held.end(), [&](const Held& h) { return h.frame == *victim; });
      REQUIRE((one != held.end() && one->in_order));
      history = policy.Evicted(*victim);
      held.erase(one);
    }
  }
  Pages expected;
  for (const Held& one : held) {
    if (one.in_order) expected.push_back(Index(one.key.page));
  }
  CHECK(policy.candidates() == expected.size());
  CHECK_THAT(TakeAll(policy), Catch::Matchers::UnorderedEquals(expected));
}

TEST_CASE("a job that never missed has a miss curve of zeros from its budget upward") {
  const MissCurve::Points points = HeatPolicy(1000).miss_curve();
  CHECK(points.front().budget_pages == 1000);
  CHECK(points.back().budget_pages > 10'000);
  for (const MissCurve::Point& point : points) CHECK(point.misses == 0);
}

TEST_CASE("the miss curve has the misses of a pass, which fall with the number of far pages") {
  HeatPolicy policy(1000);
  AdmitNew(policy, 0, 3000);
  std::vector<EvictionHistory> far(2000);
  for (EvictionHistory& history : far) history = policy.Evicted(policy.TakeVictim().value());
  policy.OpenWindow(0);
  for (uint64_t page = 0; page < far.size(); ++page)
    policy.Evicted(policy.Admit(Key(page), AsMiss(Admission::kPass), far[page]));
  const auto misses_at = [points = policy.miss_curve()](uint64_t budget) {
    return std::ranges::find(points, budget, &MissCurve::Point::budget_pages)->misses;
  };
  CHECK(misses_at(1000) == 2000);
  CHECK(misses_at(2000) == 1000);
  CHECK(misses_at(3000) == 0);
}

TEST_CASE("a victim takes a neighbour along only if that is nearly due") {
  HeatPolicy policy(1024);
  const std::vector<FrameId> frames = AdmitNew(policy, 0, 1000);
  policy.Touch(frames[2]);
  const std::vector<FrameId> newest = AdmitNew(policy, 1000, 600);
  const FrameId victim = policy.TakeVictim().value();
  CHECK(policy.TakeAlong(victim, frames[400]));
  CHECK_FALSE(policy.TakeAlong(victim, frames[400]));
  CHECK_FALSE(policy.TakeAlong(victim, frames[2]));
  CHECK_FALSE(policy.TakeAlong(victim, newest.back()));
  CHECK(policy.candidates() == 1598);
}

TEST_CASE("a space that does not miss gives its room to one that does") {
  HeatPolicy policy(PageCount(1000));
  // These have come straight back, which earns them long lives.
  for (uint64_t page = 0; page < 900; ++page)
    policy.Admit(Key(page, SpaceId{1}), Admission::kPrefetch, {1, 2300});
  std::vector<std::optional<EvictionHistory>> away(1500, EvictionHistory{});
  std::mt19937_64 random(1);
  size_t idle_pages = 900;
  for (int access = 0; access < 8000; ++access) {
    const uint64_t page = random() % away.size();
    if (away[page]) policy.Admit(Key(page), Admission::kMiss, *std::exchange(away[page], std::nullopt));
    if (policy.candidates() <= 1000) continue;
    const FrameId victim = *policy.TakeVictim();
    const PageKey key = policy.key(victim);
    const EvictionHistory history = policy.Evicted(victim);
    key.space == SpaceId{} ? void(away[Index(key.page)] = history) : void(--idle_pages);
  }
  CHECK(idle_pages < 90);
}

TEST_CASE("held pages leave last, until the budget has turned over or they fill half of it") {
  HeatPolicy policy(PageCount(1000));
  const auto hold = [&](uint64_t first, size_t count) {
    for (const FrameId frame : AdmitNew(policy, first, count)) policy.Hold(frame);
  };
  hold(0, 300);
  SECTION("for a while") {
    AdmitNew(policy, 1000, 700);
    CHECK(TakeAll(policy)[700] == 0);
  }
  SECTION("not for ever") {
    AdmitNew(policy, 1000, 3000);
    CHECK(TakeAll(policy).back() == 3999);
  }
  SECTION("a later hint does not prolong them") {
    for (uint64_t first = 1000; first < 4000; first += 500) {
      AdmitNew(policy, first, 499);
      hold(first + 499, 1);
    }
    const Pages order = TakeAll(policy);
    CHECK(std::ranges::find(order, 299) < std::ranges::find(order, 3000));
  }
  SECTION("the oldest hints give way") {
    hold(300, 300);
    AdmitNew(policy, 1000, 400);
    const Pages order = TakeAll(policy);
    CHECK((order[0] == 0 && order[500] == 100));
  }
}

}  // namespace
}  // namespace farheap
