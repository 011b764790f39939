#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "pager/policy/prefetcher.h"
#include "pager/policy/write_guess.h"
#include "tests/catch.h"

namespace farheap {
namespace {

using Pages = std::vector<uint64_t>;

PageKey Key(uint64_t page, SpaceId space = {}) { return {space, PageNumber{page}}; }

Pages Miss(Prefetcher& prefetcher, PageKey key, bool late = false, size_t room = Prefetcher::kMaxPages) {
  std::vector<PageNumber> named(room);
  named.resize(prefetcher.OnMiss({.key = key, .late = late}, [](PageNumber) { return true; }, named));
  prefetcher.Issued(named.size());
  Pages pages;
  std::ranges::transform(named, std::back_inserter(pages), Index);
  return pages;
}

TEST_CASE("the third miss of a stride fetches ahead along it") {
  const int64_t stride = GENERATE(3, 5, -7, 64, -1000);
  const auto page = [&](int64_t step) { return static_cast<uint64_t>(1'000'000 + step * stride); };
  Prefetcher prefetcher;
  prefetcher.SetCapacity(16384);
  CHECK(Miss(prefetcher, Key(page(0))).empty());
  CHECK(Miss(prefetcher, Key(page(1))).empty());
  const Pages ahead = Miss(prefetcher, Key(page(2)));
  REQUIRE(ahead.size() > 2);
  CHECK(Pages(ahead.begin(), ahead.begin() + 3) == Pages{page(3), page(4), page(5)});
}

TEST_CASE("a late fault carries a stream on from where its prefetch ends, and counts as use") {
  Prefetcher prefetcher;
  prefetcher.SetCapacity(16384);
  Miss(prefetcher, Key(100));
  const Pages first = Miss(prefetcher, Key(101));
  REQUIRE(first.size() > 2);
  const Pages second = Miss(prefetcher, Key(first[2]), true);
  REQUIRE(!second.empty());
  CHECK(second.front() == first.back() + 1);
  CHECK(prefetcher.pages_used() == first.size());
}

TEST_CASE("a stream belongs to its space, and ends with it") {
  Prefetcher prefetcher;
  prefetcher.SetCapacity(16384);
  Miss(prefetcher, Key(100, SpaceId{1}));
  const Pages ahead = Miss(prefetcher, Key(101, SpaceId{1}));
  REQUIRE(!ahead.empty());
  CHECK(Miss(prefetcher, Key(ahead.back() + 1, SpaceId{2})).empty());
  prefetcher.Forget(SpaceId{1});
  CHECK(Miss(prefetcher, Key(ahead.back() + 1, SpaceId{1})).empty());
}

TEST_CASE("a thread's stream outlasts any number of misses by other threads") {
  Prefetcher prefetcher;
  prefetcher.SetCapacity(16384);
  std::array<PageNumber, PrefetchPolicy::kMaxPages> out;
  const auto miss = [&](int thread, uint64_t page) {
    return prefetcher.OnMiss({Key(page), thread}, [](PageNumber) { return true; }, out);
  };
  std::mt19937_64 random(1);
  for (uint64_t page = 100; page < 102; ++page) {
    for (int other = 0; other < 1000; ++other) miss(2 + other % 20, random() >> 30U);
    CHECK((miss(1, page) > 0) == (page == 101));
  }
}

TEST_CASE("each of a thousand threads keeps its stream") {
  Prefetcher prefetcher;
  prefetcher.SetCapacity(16384);
  std::array<PageNumber, PrefetchPolicy::kMaxPages> out;
  for (uint64_t step = 0; step < 2; ++step) {
    for (int thread = 1; thread <= 1000; ++thread) {
      const PageMiss miss{Key(static_cast<uint64_t>(thread) * 100'000 + step), thread};
      REQUIRE((prefetcher.OnMiss(miss, [](PageNumber) { return true; }, out) > 0) == (step == 1));
    }
  }
}

TEST_CASE("an array of pointers is fetched along only if the program follows each of them") {
  constexpr size_t kWords = kPageSize / sizeof(uint64_t);
  constexpr uint64_t kFirstTarget = 1 << 20;
  const int step = GENERATE(1, -1, 3);
  std::mt19937_64 random(1);
  std::vector<uint64_t> pointers(16 * kWords);
  for (uint64_t& pointer : pointers) pointer = kFirstTarget * kPageSize + random() % (uint64_t{1} << 40U);
  Prefetcher prefetcher;
  prefetcher.SetCapacity(16384);
  Miss(prefetcher, Key(kFirstTarget));
  Miss(prefetcher, Key(kFirstTarget + (1 << 28)));
  for (size_t page = 0; page < 16; ++page)
    prefetcher.OnArrival(Key(500 + page),
                         PageBytes(std::as_bytes(std::span(pointers)).subspan(page * kPageSize, kPageSize)));

  std::set<PageNumber> here;
  const IsRemote remote = [&](PageNumber page) { return !here.contains(page); };
  size_t misses = 0;
  for (int i = step > 0 ? 0 : static_cast<int>(pointers.size()) - 1; i >= 0 && i < std::ssize(pointers);
       i += step) {
    const uint64_t address = pointers[static_cast<size_t>(i)];
    if (!here.insert(PageAt(address)).second) continue;
    ++misses;
    std::array<PageNumber, PrefetchPolicy::kMaxPages> out;
    const PageMiss miss{Key(address / kPageSize), 1, static_cast<uint16_t>(address % kPageSize)};
    here.insert(out.begin(), out.begin() + prefetcher.OnMiss(miss, remote, out));
  }
  if (step == 3) {
    CHECK(here.size() == misses);
  } else {
    CHECK(here.size() == pointers.size());
    CHECK(misses < pointers.size() / 50);
  }
}

TEST_CASE("a backward stream stops at page zero, and an answer fits its buffer") {
  Prefetcher prefetcher;
  prefetcher.SetCapacity(16384);
  Miss(prefetcher, Key(4));
  CHECK(Miss(prefetcher, Key(3)) == Pages{2, 1, 0});
  Miss(prefetcher, Key(5000));
  CHECK(Miss(prefetcher, Key(5001), false, 2) == Pages{5002, 5003});
}

TEST_CASE("fetches come writable while enough of them get written") {
  WriteGuess guess;
  const auto share_writable = [&](int written_one_in, bool compared) {
    constexpr int kFetches = 40'000;
    int writable = 0;
    for (int fetch = 0, samples = 0; fetch < kFetches; ++fetch) {
      if (guess.Writable(compared)) {
        ++writable;
        continue;
      }
      guess.Protected();
      if (++samples % written_one_in == 0) guess.Written();
    }
    return static_cast<double>(writable) / kFetches;
  };
  CHECK(share_writable(100, true) == 0);
  CHECK(share_writable(8, false) == 0);
  CHECK(share_writable(8, true) > 0.9);
  CHECK(share_writable(1, false) > 0.9);
  CHECK(share_writable(1000, true) < 0.5);
  CHECK(share_writable(1000, true) == 0);
}

}  // namespace
}  // namespace farheap
