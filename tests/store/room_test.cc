#include <sys/mount.h>

#include <csignal>
#include <filesystem>
#include <future>

#include "tests/catch.h"
#include "tests/store/checked_store.h"
#include "tests/store/donor.h"

namespace farheap::testing {
namespace {

constexpr size_t kPagesPerMiB = kMiB / kPageSize;

// Asks for a drain while the store runs.
fabric::ServerStatus Drain(const Donor& donor, CheckedStore& store) {
  auto drain = std::async(std::launch::async, [url = *fabric::ParseUrl(donor.url())] {
    return fabric::Drain(url, {}, std::nullopt, nullptr);
  });
  store.UntilOutside("the drain",
                     [&] { return drain.wait_for(Duration::zero()) == std::future_status::ready; });
  const auto outcome = drain.get();
  REQUIRE(outcome);
  return *outcome;
}

TEST_CASE("when servers are full, pages stay local with one warning and go out once there is room") {
  Donors donors(GENERATE(from_range(Transports())), 1, 16);
  const CapturedLog log;
  std::optional<CheckedStore> neighbour(donors.Settings());
  neighbour->Append(6 * kPagesPerMiB);
  CheckedStore store(donors.Settings());
  store.Append(12 * kPagesPerMiB);
  CHECK(store->Full());
  CHECK(store->FreePages() == 0);
  CHECK(store->Counters().held_bytes > 0);
  store.Churn(200);
  CHECK(store.ReadAll() == 0);
  neighbour.reset();
  store.UntilWhole();
  CHECK_FALSE(store->Full());
  CHECK(store.ReadAll() == 0);
  REQUIRE(log.Lines().size() == 1);
  CHECK_THAT(log.Lines()[0], ContainsSubstring("full") && ContainsSubstring("--spill-dir"));
}

TEST_CASE("a quota is a full server to its client") {
  const Donors donors("shm", 1, 32, {"--quota", "4M"});
  CheckedStore store(donors.Settings());
  store.Append(6 * kPagesPerMiB);
  store.UntilOutside("writes to end", [&] { return store->Counters().remote_bytes == 4 * kMiB; });
  CHECK(store->Full());
  CHECK(store.ReadAll() == 0);
}

// A store that has reserved all the room of two donors of 8 MiB.
StoreSettings ReservingAll(const Donors& donors) {
  StoreSettings settings = donors.Settings();
  settings.reserved_pages = 12 * kPagesPerMiB;
  return settings;
}

Donor& HoldingNothing(Donors& donors, const CheckedStore& store) {
  Donor& donor = donors[store.Report(donors[0].url()).granted_bytes == 0 ? 0 : 1];
  REQUIRE(store.Report(donor.url()).granted_bytes == 0);
  return donor;
}

TEST_CASE("a server that has granted nothing yet keeps the reserved room through a broken link") {
  Donors donors("tcp", 2, 8);
  CheckedStore store(ReservingAll(donors));
  store.Append(1);
  Donor& donor = HoldingNothing(donors, store);
  donor.proxy().Set(Proxy::Link::kCut);
  store.UntilDown(donor.url());
  donor.proxy().Delay(std::chrono::milliseconds(100));
  donor.proxy().Set(Proxy::Link::kUp);
  store.UntilOutside("the link to be back", [&] {
    donor.Fill();
    REQUIRE(donor.Status().used_bytes == 0);
    return store->Counters().reserved;
  });
  store.Append(12 * kPagesPerMiB - 1);
  CHECK(store->Counters().held_bytes == 0);
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("an idle store that lacks reserved room takes it when the server is back") {
  Donors donors("tcp", 2, 8);
  StoreSettings settings = ReservingAll(donors);
  settings.patience = std::chrono::milliseconds(100);
  CheckedStore store(settings);
  store.Append(1);
  Donor& donor = HoldingNothing(donors, store);
  donor.proxy().Set(Proxy::Link::kCut);
  store.UntilDown(donor.url());
  store.ChurnFor(std::chrono::milliseconds(500));
  store.FinishReading();
  CHECK_FALSE(store->Counters().reserved);
  donor.proxy().Set(Proxy::Link::kUp);
  store.Until("the room to be kept again", [&] { return store->Counters().reserved; });
}

TEST_CASE("with a spill directory, pages go to a file with no name and move back out") {
  const std::string transport = GENERATE(from_range(Transports()));
  const std::string mode = GENERATE("none", "2+1");
  Donors donors(transport, Redundancy::Parse(mode)->pieces(), 16);
  const ScratchDirectory spill;
  StoreSettings settings = donors.Settings(mode);
  settings.spill_dir = spill.path();
  settings.encrypt = mode != "none";
  CheckedStore store(settings);
  store.Append(kPagesPerMiB);
  donors[0].Fill();
  store.Append(9 * kPagesPerMiB);
  CHECK_FALSE(store->Full());
  CHECK(store->Counters().spilled_bytes >= 2 * kMiB);
  CHECK(std::filesystem::is_empty(spill.path()));
  store.Churn(300);
  CHECK(store.ReadAll() == 0);
  donors[0].Unfill();
  store.UntilWhole();
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("a full disk loses nothing, and is used again once it has room") {
  if (!EnterPrivateMounts("a full disk")) return;
  const ScratchDirectory disk;
  REQUIRE(mount("disk", disk.path().c_str(), "tmpfs", 0, "size=2M") == 0);
  const Donors donors("shm", 1, 4);
  StoreSettings settings = donors.Settings();
  settings.spill_dir = disk.path();
  const CapturedLog log;
  CheckedStore store(settings);
  store.Append(10 * kPagesPerMiB);
  CHECK(store->Full());
  CHECK(store->Counters().spilled_bytes == 2 * kMiB);
  CHECK(store.ReadAll() == 0);
  REQUIRE(mount("disk", disk.path().c_str(), "tmpfs", MS_REMOUNT, "size=16M") == 0);
  store.Until("spilling", [&] { return store->Counters().spilled_bytes == 6 * kMiB; });
  CHECK(store.ReadAll() == 0);
  umount2(disk.path().c_str(), MNT_DETACH);
  REQUIRE(log.Lines().size() == 1);
  CHECK_THAT(log.Lines()[0], ContainsSubstring("No space left", Catch::CaseSensitive::No));
}

TEST_CASE("SIGTERM moves a server's pages away while the job runs") {
  const std::string transport = GENERATE(from_range(Transports()));
  const std::string mode = GENERATE("none", "2+1");
  Donors donors(transport, Redundancy::Parse(mode)->pieces() + 1, 32);
  CheckedStore store(donors.Settings(mode));
  store.Append(8 * kPagesPerMiB);
  Donor& leaving = store.Report(donors[0].url()).stored_bytes > 0 ? donors[0] : donors[1];
  leaving.process().Signal(SIGTERM);
  store.Churn(100);
  store.UntilOutside("the server to exit", [&] { return !leaving.process().Running(); });
  CHECK(leaving.process().Wait() == 0);
  CHECK(store->Counters().pages_degraded == 0);
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("a drain with nowhere to go names the client, and loses neither a page nor a copy") {
  Donors donors("shm", 2, 16);
  StoreSettings settings = donors.Settings("copies=2");
  settings.client_name = "the blocker";
  CheckedStore store(settings);
  store.Append(4 * kPagesPerMiB);
  const fabric::ServerStatus status = Drain(donors[0], store);
  CHECK(status.used_bytes >= 4 * kMiB);
  REQUIRE(status.clients.size() == 1);
  CHECK(status.clients[0].name == "the blocker");
  CHECK(status.clients[0].stuck);
  CHECK(store->Counters().pages_degraded == 0);
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("the last server can be drained into the spill directory, and is not waited for after that") {
  Donors donors("tcp", 1, 16);
  const ScratchDirectory spill;
  StoreSettings settings = donors.Settings();
  settings.spill_dir = spill.path();
  settings.patience = std::chrono::minutes(10);
  CheckedStore store(settings);
  store.Append(2 * kPagesPerMiB);
  CHECK(Drain(donors[0], store).used_bytes == 0);
  donors[0].Kill();
  store.UntilState(donors[0].url(), "lost");
  store.Append(2 * kPagesPerMiB);
  store.Until("spilling", [&] { return store->Counters().spilled_bytes == 4 * kMiB; });
  CHECK(store.ReadAll() == 0);
}

}  // namespace
}  // namespace farheap::testing
