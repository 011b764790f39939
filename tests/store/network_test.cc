#include <csignal>

#include "common/text/number.h"
#include "tests/catch.h"
#include "tests/store/checked_store.h"
#include "tests/store/donor.h"

namespace farheap::testing {
namespace {

using Link = Proxy::Link;
using std::chrono::milliseconds;

constexpr size_t kPagesPerMiB = kMiB / kPageSize;

// As a thread that faults does.
void ReadOneByOne(CheckedStore& store) {
  for (size_t page = 0; page < store.size(); ++page) {
    store.StartReading(page, 1, Urgency::kDemand);
    store.FinishReading();
  }
}

TEST_CASE("a server's other address takes over, again and again") {
  const Link fault = GENERATE(Link::kCut, Link::kSilent);
  Donors donors("tcp", 1, 32);
  donors[0].AddSecondPath();
  const std::vector<std::string>& urls = donors[0].urls();
  CheckedStore store(donors.Settings());
  store.Append(4 * kPagesPerMiB);
  const CapturedLog log;
  const size_t rounds = fault == Link::kCut ? 4 : 1;
  for (size_t round = 0; round < rounds; ++round) {
    const size_t used = store.Report(urls[0]).state == "up" ? 0 : 1;
    store.Churn(100);
    donors[0].ProxyOf(urls[used])->Set(fault);
    store.RewriteAll();
    CHECK(store.ReadAll() == 0);
    CHECK(store.Report(urls[1 - used]).state == "up");
    donors[0].ProxyOf(urls[used])->Set(Link::kUp);
  }
  REQUIRE(log.Lines().size() == rounds);
  CHECK_THAT(log.Lines()[0], ContainsSubstring("going on through"));
}

TEST_CASE("an address that has passed to another server does not lose the first one's pages") {
  Donors donors("tcp", 1, 32);
  donors[0].AddSecondPath();
  const Memserver stranger(fabric::Scheme::kTcp);
  const std::vector<std::string>& urls = donors[0].urls();
  CheckedStore store(donors.Settings());
  store.Append(4 * kPagesPerMiB);
  const size_t used = store.Report(urls[0]).state == "up" ? 0 : 1;
  donors[0].ProxyOf(urls[1 - used])->Target(stranger.url().port);
  donors[0].ProxyOf(urls[used])->Set(Link::kCut);
  size_t swaps = 0;
  store.UntilOutside("tries at both addresses", [&] {
    swaps += store.Report(urls[(used + swaps + 1) % 2]).state == "reconnecting" ? 1 : 0;
    return swaps >= 2 || store->LossReason();
  });
  donors[0].ProxyOf(urls[used])->Set(Link::kUp);
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("a broken connection is resumed with nothing lost, and its late writes never land") {
  const Link fault = GENERATE(Link::kCut, Link::kSilent);
  Donors donors("tcp", 1, 32);
  CheckedStore store(donors.Settings());
  store.Append(4 * kPagesPerMiB);
  for (int round = 0; round < (fault == Link::kCut ? 10 : 1); ++round) {
    store.Churn(100);
    store.UntilWhole();
    donors[0].proxy().Set(fault);
    for (size_t page = 0; page < 200; ++page) store.Rewrite(page);
    store.UntilState(donors[0].url(), "reconnecting");
    CHECK(store->write_credits() == 0);
    CHECK_FALSE(store->Full());
    donors[0].proxy().Set(Link::kUp);
    store.RewriteAll();
    store.UntilWhole();
    CHECK(store.ReadAll() == 0);
  }
  CHECK(store->Counters().checksum_failures == 0);
  store.UntilOutside("the server to agree",
                     [&] { return donors.UsedBytes() == store.Report(donors[0].url()).granted_bytes; });
}

TEST_CASE("each break of an idle connection gets the whole patience") {
  Donors donors("tcp", 1, 16);
  StoreSettings settings = donors.Settings();
  settings.patience = milliseconds(3000);
  CheckedStore store(settings);
  store.Append(64);
  for (const Time end = Clock::now() + *settings.patience * 3 / 2; Clock::now() < end;) {
    donors[0].proxy().Set(Link::kCut);
    store.UntilDown(donors[0].url());
    donors[0].proxy().Set(Link::kUp);
    store.UntilState(donors[0].url(), "up");
  }
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("a drain does not wait out the grace for a last release that a break has swallowed") {
  Donors donors("tcp", 1, 16, {"--grace=1000"});
  Donor& donor = donors[0];
  CheckedStore store(donors.Settings());
  store.Append(64);
  donor.process().Signal(SIGTERM);
  store.UntilState(donor.url(), "draining");
  donor.proxy().Set(Link::kSilent);
  store.Delete([](size_t) { return true; });
  store.UntilOutside("the last release", [&] { return store.Report(donor.url()).granted_bytes == 0; });
  donor.proxy().Set(Link::kCut);
  store.UntilDown(donor.url());
  REQUIRE(donors.UsedBytes() > 0);
  donor.proxy().Set(Link::kUp);
  store.UntilOutside("the drain", [&] { return !donor.process().Running(); });
  CHECK(donor.process().Wait() == 0);
}

TEST_CASE("a server that goes silent is read around, and written around") {
  const std::string mode = GENERATE("copies=2", "4+2");
  Donors donors("tcp", Redundancy::Parse(mode)->pieces() + 1, 32);
  CheckedStore store(donors.Settings(mode));
  store.Append(8 * kPagesPerMiB);
  Donor& victim = store.Report(donors[0].url()).stored_bytes > 0 ? donors[0] : donors[1];
  victim.process().Signal(SIGSTOP);
  store.TakeLongestStall();
  ReadOneByOne(store);
  std::printf("longest stall, %s, silent, reads: %s\n", mode.c_str(),
              FormatDuration(store.TakeLongestStall()).c_str());
  while (store.Report(victim.url()).state == "up") store.Churn(16);
  store.UntilWhole();
  CHECK(store.ReadAll() == 0);
  std::printf("longest stall, %s, silent, writes: %s\n", mode.c_str(),
              FormatDuration(store.TakeLongestStall()).c_str());

  victim.process().Signal(SIGCONT);
  store.UntilState(victim.url(), "up");
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("a slow server is read around without waiting for it") {
  Donors donors("tcp", 2, 32);
  CheckedStore store(donors.Settings("copies=2"));
  store.Append(16 * kPagesPerMiB);
  // Waiting for it on half of these reads would take half an hour, which the test's time limit forbids.
  donors[0].proxy().Delay(milliseconds(1000));
  ReadOneByOne(store);
  CHECK(store->Counters().checksum_failures == 0);
}

TEST_CASE("a path that carries handshakes but no pages uses up the patience") {
  Donors donors("tcp", 1, 16);
  StoreSettings settings = donors.Settings();
  settings.patience = milliseconds(500);
  CheckedStore store(settings);
  store.ExpectLosses();
  store.Append(64);
  donors[0].proxy().LimitReplies(kPageSize);
  CHECK(store.ReadAll() == 64);
  CHECK_THAT(store->LossReason()->message, ContainsSubstring("--patience"));
}

TEST_CASE("a session whose grace has run out is not taken for the old one") {
  Donors donors("tcp", 1, 16, {"--grace", "1"});
  CheckedStore store(donors.Settings());
  store.ExpectLosses();
  store.Append(64);
  donors[0].proxy().Set(Link::kCut);
  store.UntilOutside("the grace to end", [&] { return donors.UsedBytes() == 0; });
  donors[0].proxy().Set(Link::kUp);
  CHECK(store.ReadAll() == 64);
  CHECK_THAT(store->LossReason()->message, ContainsSubstring("--grace"));
}

}  // namespace
}  // namespace farheap::testing
