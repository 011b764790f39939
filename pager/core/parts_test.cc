// The parts of the pager that need no kernel.

#include <random>

#include "common/os/read_file.h"
#include "pager/core/evict/retry_queue.h"
#include "pager/core/fault/first_touch.h"
#include "pager/core/statistics.h"
#include "pager/protocol/credentials.h"
#include "pager/protocol/kernel_release.h"
#include "pager/testing/fake_job.h"
#include "tests/catch.h"

namespace farheap {
namespace {

constexpr PageNumber Number(uint64_t index) { return PageNumber{index}; }

// A page table whose pages can be touched.
struct Table {
  void Touch(uint64_t begin, uint64_t end) {
    for (uint64_t index = begin; index < end; ++index) states.Adopt(space, pages.Get(Number(index)), nullptr);
  }

  testing::Scheduler scheduler{1};
  testing::FakeStore store{scheduler};
  Statistics statistics{};
  Budget budget{statistics};
  HeatPolicy policy{1024};
  Frames frames{budget, policy};
  PageStates states{frames, policy, store, statistics};
  AddressSpace space{{}, nullptr, states, {}, {}};
  PageTable& pages = space.pages();
};

TEST_CASE("A page table visits just the touched pages of a sparse terabyte, and frees what it can") {
  constexpr uint64_t kStride = 1000003;
  Table table;
  const double empty = table.pages.bytes();
  for (uint64_t index = 0; index < (1U << 28U); index += kStride) table.Touch(index, index + 1);
  std::vector<uint64_t> seen;
  table.pages.ForEach({Number(kStride), Number(3 * kStride + 1)},
                      [&](PageNumber number, Page&) { seen.push_back(Index(number)); });
  CHECK(seen == std::vector<uint64_t>{kStride, 2 * kStride, 3 * kStride});
  CHECK(table.pages.VisitWhile({Number(1), kAllPages.end}, [](PageNumber, const Page&) { return false; }) ==
        Number(kStride));

  table.pages.ForEach(kAllPages, [&](PageNumber, Page& page) { table.states.Discard(table.space, page); });
  table.pages.Prune(kAllPages);
  CHECK(table.pages.bytes() == empty);
}

TEST_CASE("A lone page costs less than a kilobyte, and a page among others less than 13 bytes") {
  Table sparse;
  for (uint64_t index = 0; index < 1000; ++index) sparse.Touch(index << 11U, (index << 11U) + 1);
  CHECK(sparse.pages.bytes() < 1000 * kKiB);
  Table dense;
  dense.Touch(0, 100'000);
  CHECK(dense.pages.bytes() < 13 * 100'000);
}

TEST_CASE("A fork shares the table, a change copies only its own part, and a merge undoes that") {
  Table table;
  table.Touch(0, 100'000);
  table.pages.ForEach(kAllPages, [&](PageNumber number, Page& page) {
    table.states.Charge(table.space, number, page, Admission::kCold);
  });
  const double alone = table.pages.bytes();
  {
    AddressSpace child{SpaceId{1}, nullptr, table.states, {}, {}};
    child.pages().ForkFrom(table.pages);
    CHECK(table.pages.bytes() + child.pages().bytes() == alone);
    table.states.Separate({child.id(), Number(7)}, child.pages().Get(Number(7)), Admission::kMiss);
    CHECK(table.budget.resident() == 100'001);
    CHECK(child.pages().Get(Number(8)).shared());
    CHECK(child.pages().Find(Number(8))->frame() == table.pages.Find(Number(8))->frame());
    CHECK(table.pages.bytes() + child.pages().bytes() < alone + 16 * kKiB);

    AddressSpace sibling{SpaceId{2}, nullptr, table.states, {}, {}};
    sibling.pages().ForkFrom(table.pages);
    for (AddressSpace* space : {&child, &sibling}) space->pages().Get(Number(50'000));
    child.pages().Merge(sibling.pages(), Number(50'000));
    CHECK(child.pages().Find(Number(50'000)) == sibling.pages().Find(Number(50'000)));
    child.pages().Merge(sibling.pages(), Number(7));
    CHECK(child.pages().Find(Number(7)) != sibling.pages().Find(Number(7)));
  }
  CHECK(table.budget.resident() == 100'000);
  CHECK(table.pages.HoldsAlone(Number(7)));
}

TEST_CASE("A transition from the wrong state fails its check") {
  Table table;
  table.Touch(0, 1);
  SetCheckHandler([](std::string_view message) { throw std::runtime_error(std::string(message)); });
  CHECK_THROWS_WITH(table.states.FinishEviction(table.pages.Get({})),
                    ContainsSubstring("FinishEviction can start from a page that is uncharged"));
  CHECK_THROWS_WITH(table.space.Pause(), ContainsSubstring("has an agent"));
}

TEST_CASE("The manual has the table of transitions") {
  CHECK_THAT(ReadTrimmed("docs/internals/page-states.md"),
             ContainsSubstring("| --- |\n" + PageStates::TransitionTable() + "\n"));
}

TEST_CASE("The manual has the table of an order's transitions") {
  CHECK_THAT(ReadTrimmed("docs/internals/agent-protocol.md"),
             ContainsSubstring("| --- |\n" + Agent::TransitionTable() + "\n"));
}

TEST_CASE("Of two transitions from one state of an order, only the first is taken") {
  OrderStatus status{};
  REQUIRE(status.Take(by_pager::kIssue));
  CHECK_FALSE(status.Take(by_pager::kIssue));
  CHECK(status.Take(by_agent::kStartMove));
  CHECK_FALSE(status.Take(by_pager::kCancel));
  CHECK(status.Take(by_agent::kTryAgain));
  CHECK(status.Take(by_pager::kCancel));
  CHECK_FALSE(status.Take(by_agent::kStartCopy));
  CHECK(status.is(EvictionStatus::kCancelled));
}

TEST_CASE("Kernel releases are compared by their numbers") {
  for (const char* older : {"4.18.0-553.el8", "5.15.0-91-generic", "5.9", "6.1.0-18-amd64", "6.8-rc1", ""})
    CHECK(ReleaseIsBefore(older, 6, 9));
  for (const char* newer : {"6.9", "6.9.0", "6.12.107+deb13", "7.0.1", "10.2.0"})
    CHECK_FALSE(ReleaseIsBefore(newer, 6, 9));
}

TEST_CASE("Headroom grows for runs, up to an eighth of the budget, and shrinks under lone misses") {
  Table table;
  table.statistics.budget_bytes = 2048 * kPageSize;
  const PageCount least = table.budget.headroom();
  CHECK(least <= 2048 / 32);
  table.budget.NoteDemand(64);
  CHECK(table.budget.headroom() == least + 128);
  table.budget.NoteDemand(255);
  CHECK(table.budget.headroom() == 2048 / 8);
  for (int miss = 0; miss < 255; ++miss) table.budget.NoteDemand(0);
  CHECK(table.budget.headroom() == least);
}

TEST_CASE("A range map agrees with an array under random changes") {
  constexpr uint64_t kSize = 128;
  RangeMap<uint64_t, int> map;
  std::array<int, 2 * kSize> shadow{};
  std::mt19937_64 random(1);
  for (int step = 0; step < 3000; ++step) {
    const uint64_t begin = random() % kSize;
    const ByteRange range{begin, begin + random() % (kSize - begin + 1)};
    if (step % 4 == 0) {
      const uint64_t to = kSize + random() % (kSize - range.size() + 1);
      map.Paste(map.Slice(range), range, to);
      std::copy_n(shadow.data() + begin, range.size(), shadow.data() + to);
    } else {
      const auto change = [step](int& value) { value = step % 4 == 1 ? 0 : (value + 1) % 3; };
      map.Update(range, change);
      std::for_each_n(shadow.data() + begin, range.size(), change);
    }
    std::array<int, 2 * kSize> values{};
    size_t runs = 0;
    for (size_t i = 0; i < shadow.size(); ++i) {
      values[i] = map.At(i);
      runs += shadow[i] != 0 && (i == 0 || shadow[i - 1] != shadow[i]) ? 1 : 0;
    }
    REQUIRE(values == shadow);
    REQUIRE(map.runs() == runs);
    REQUIRE(map.AnyIn(range) ==
            std::ranges::any_of(std::span(shadow).subspan(begin, range.size()), std::identity()));
  }
}

TEST_CASE("First touches fill as much as has been used beside them") {
  Table table;
  const auto run = [&](uint64_t index) {
    const PageRange pages = FirstTouchRun(table.pages, Number(index), 64, false);
    return ByteRange{Index(pages.begin), Index(pages.end)};
  };
  CHECK(run(5000) == ByteRange{5000, 5001});
  table.Touch(5000, 5010);
  CHECK(run(5010) == ByteRange{5010, 5020});
  CHECK(run(4999) == ByteRange{4990, 5000});
  table.Touch(5013, 5500);
  CHECK(run(5010).end == 5013);
  CHECK(run(5500).end == 5564);
}

TEST_CASE("Unevictable pages are tried a few at a time, and all after a wait") {
  const Time start;
  RetryQueue retries;
  for (uint64_t page = 0; page < 100; ++page) retries.Add(FrameId{}, start);
  const auto tries = [&](Time now) {
    size_t count = 0;
    while (retries.Next(now)) ++count;
    return count;
  };
  CHECK(tries(start) == 0);
  retries.NoteEvictions(40);
  CHECK(tries(start) == 10);
  CHECK(tries(start + std::chrono::seconds(1)) == 90);
}

TEST_CASE("Pages that never leave are tried ever less often, until one does") {
  const Time now;
  RetryQueue retries;
  for (uint64_t page = 0; page < 100; ++page) retries.Add(FrameId{}, now);
  const auto tries_during = [&](size_t evictions) {
    size_t count = 0;
    for (; evictions > 0; --evictions) {
      retries.NoteEvictions(1);
      for (std::optional<FrameId> key; (key = retries.Next(now)); ++count) retries.Add(*key, now);
    }
    return count;
  };
  tries_during(50'000);
  CHECK(tries_during(12'800) == 100);
  retries.NoteSuccess();
  CHECK(tries_during(400) >= 100);
}

TEST_CASE("Latency quantiles are right to within an eighth") {
  LatencyHistogram histogram;
  CHECK(histogram.Quantile(0.5) == 0);
  for (uint64_t nanoseconds = 1; nanoseconds <= 100000; ++nanoseconds) histogram.Record(nanoseconds);
  CHECK(static_cast<double>(histogram.Quantile(0.5)) == Approx(50000).epsilon(0.125));
  CHECK(histogram.Quantile(1) == 100000);
}

TEST_CASE("Credentials survive their text, and other text is refused") {
  const JobCredentials credentials{1, UINT64_MAX, 0xabc, 4 * kMiB};
  const JobCredentials read = JobCredentials::Parse(std::string(credentials.Text().view()) + ",--local=4M")
                                  .value_or(JobCredentials{});
  CHECK(std::memcmp(&read, &credentials, sizeof credentials) == 0);
  CHECK(!JobCredentials::Parse(credentials.Text().view().substr(1)));
  CHECK(!JobCredentials::Parse(std::string(JobCredentials::kTextSize, 'g')));
}

}  // namespace
}  // namespace farheap
