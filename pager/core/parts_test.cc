// The parts of the pager that need no kernel.

#include <catch2/catch.hpp>
#include <random>

#include "pager/core/evict/retry_queue.h"
#include "pager/core/fault/first_touch.h"
#include "pager/core/statistics.h"
#include "pager/protocol/credentials.h"

namespace farheap {
namespace {

void Touch(PageTable& table, PageRange pages) {
  for (PageNumber number = pages.begin; number < pages.end; ++number)
    table.Get(number).state = PageState::kLocal;
}

TEST_CASE("A page table visits just the touched pages of a sparse terabyte, and frees what it can") {
  constexpr PageNumber kStride = 1000003;
  PageTable table;
  for (PageNumber number = 0; number < (1U << 28U); number += kStride) Touch(table, {number, number + 1});
  std::vector<PageNumber> seen;
  table.ForEach({kStride, 3 * kStride + 1}, [&](PageNumber number, Page&) { seen.push_back(number); });
  CHECK(seen == std::vector<PageNumber>{kStride, 2 * kStride, 3 * kStride});
  CHECK(table.VisitWhile({1, kEverything.end}, [](PageNumber, Page&) { return false; }) == kStride);

  table.ForEach({1, kEverything.end}, [](PageNumber, Page& page) { page = Page(); });
  table.Prune(kEverything);
  CHECK(table.regions() == 1);
  CHECK(table.StateOf(0) == PageState::kLocal);
}

TEST_CASE("A range map agrees with an array under random changes") {
  constexpr uint64_t kSize = 128;
  RangeMap<int, std::vector> map;
  std::array<int, 2 * kSize> shadow{};
  std::mt19937_64 random(1);
  for (int step = 0; step < 3000; ++step) {
    const uint64_t begin = random() % kSize;
    const Range range{begin, begin + random() % (kSize - begin + 1)};
    if (step % 4 == 0) {
      const uint64_t to = kSize + random() % (kSize - range.size() + 1);
      map.Copy(range, to);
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
  }
}

TEST_CASE("First touches fill as much as has been used beside them") {
  PageTable table;
  const auto run = [&](PageNumber number) {
    const PageRange pages = FirstTouchRun(table, number, 64, false);
    return std::pair(pages.begin, pages.end);
  };
  CHECK(run(5000) == std::pair<PageNumber, PageNumber>(5000, 5001));
  Touch(table, {5000, 5010});
  CHECK(run(5010) == std::pair<PageNumber, PageNumber>(5010, 5020));
  CHECK(run(4999) == std::pair<PageNumber, PageNumber>(4990, 5000));
  Touch(table, {5013, 5500});
  CHECK(run(5010).second == 5013);
  CHECK(run(5500).second == 5564);
}

TEST_CASE("Parked pages are tried a few at a time, and all after a wait") {
  const Time start;
  RetryQueue parking;
  for (PageNumber page = 0; page < 100; ++page) parking.Add({{}, page}, start);
  const auto tries = [&](Time now) {
    size_t count = 0;
    while (parking.Next(now)) ++count;
    return count;
  };
  CHECK(tries(start) == 0);
  parking.NoteEvictions(40);
  CHECK(tries(start) == 10);
  CHECK(tries(start + std::chrono::seconds(1)) == 90);
}

TEST_CASE("Latency quantiles are right to within an eighth") {
  LatencyHistogram histogram;
  CHECK(histogram.Quantile(0.5) == 0);
  for (uint64_t nanoseconds = 1; nanoseconds <= 100000; ++nanoseconds) histogram.Record(nanoseconds);
  CHECK(static_cast<double>(histogram.Quantile(0.5)) == Approx(50000).epsilon(0.125));
  CHECK(histogram.Quantile(1) == 100000);
}

TEST_CASE("A ticket survives its text, and other text is no ticket") {
  const JobCredentials credentials{1, UINT64_MAX, 0xabc, 4 * kMiB};
  const JobCredentials read = JobCredentials::Parse(std::string(credentials.Text().view()) + ",--local=4M")
                                  .value_or(JobCredentials{});
  CHECK(std::memcmp(&read, &credentials, sizeof credentials) == 0);
  CHECK(!JobCredentials::Parse(credentials.Text().view().substr(1)));
  CHECK(!JobCredentials::Parse(std::string(JobCredentials::kTextSize, 'g')));
}

}  // namespace
}  // namespace farheap
