#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>

#include "common/text/number.h"
#include "tests/catch.h"
#include "tests/store/checked_store.h"
#include "tests/store/donor.h"

namespace farheap::testing {
namespace {

using std::chrono::milliseconds;

constexpr size_t kPagesPerMiB = kMiB / kPageSize;

// The donor that has most to lose.
Donor& Fullest(Donors& donors, const CheckedStore& store) {
  return *std::max_element(donors.begin(), donors.end(), [&](const Donor& a, const Donor& b) {
    const auto stake = [&](const Donor& donor) {
      const ServerReport report = store.Report(donor.url());
      return report.state == "up" ? report.stored_bytes : 0;
    };
    return stake(a) < stake(b);
  });
}

void PrintStall(const std::string& what, CheckedStore& store) {
  std::printf("longest stall, %s: %s\n", what.c_str(), FormatDuration(store.TakeLongestStall()).c_str());
}

// The private server is no child of ours, so it is known by a path that only this test has.
pid_t ProcessStartedAs(const std::string& program) {
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::string first_word;
    std::getline(std::ifstream(entry.path() / "cmdline"), first_word, '\0');
    if (first_word == program) return std::stoi(entry.path().filename());
  }
  return 0;
}

// Kills servers in the middle of reads and writes.
void KillFullest(Donors& donors, CheckedStore& store, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    store.Churn(40);
    Donor& victim = Fullest(donors, store);
    victim.Kill();
    store.Churn(40);
    store.UntilDown(victim.url());
  }
}

TEST_CASE("copies=2 on three servers loses one and, after repair, another") {
  const std::string transport = GENERATE(from_range(Transports()));
  Donors donors(transport, 3, 32);
  CheckedStore store(donors.Settings("copies=2"));
  store.Append(8 * kPagesPerMiB);
  store.TakeLongestStall();
  KillFullest(donors, store, 1);
  store.UntilWhole();
  CHECK(store->Counters().pages_repaired > 0);
  KillFullest(donors, store, 1);
  store.RewriteAll();
  CHECK(store.ReadAll() == 0);
  store.Until("writes to end", [&] { return store->Counters().held_bytes == 0; });
  CHECK(store->Counters().pages_degraded == store.size());
  PrintStall("copies=2, killed, " + transport, store);

  for (Donor& donor : donors) {
    if (store.Report(donor.url()).state != "up") donor.Restart();
  }
  store.UntilWhole();
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("4+2 on eight servers loses two and, after repair, two more") {
  const std::string transport = GENERATE(from_range(Transports()));
  Donors donors(transport, 8, 16);
  CheckedStore store(donors.Settings("4+2"));
  store.Append(10 * kPagesPerMiB);
  store.TakeLongestStall();
  KillFullest(donors, store, 2);
  store.UntilWhole();
  CHECK(store->Counters().pages_repaired > 0);
  KillFullest(donors, store, 2);
  CHECK(store.ReadAll() == 0);
  CHECK(store->Counters().pages_degraded > 0);
  PrintStall("4+2, killed, " + transport, store);
}

TEST_CASE("repair succeeds although the survivor has no slab to spare") {
  Donors donors("shm", 2, 16);
  CheckedStore store(donors.Settings("copies=2"));
  store.Append(16 * kPagesPerMiB);
  donors[0].Restart();
  store.Until("the loss of a copy", [&] { return store->Counters().pages_degraded > 0; });
  store.UntilWhole();
  CHECK(store->Counters().remote_bytes == 32 * kMiB);
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("without redundancy a dead server is named, and the other servers' pages are still served") {
  Donors donors(GENERATE(from_range(Transports())), 2, 8);
  const bool restarts = GENERATE(false, true);
  StoreSettings settings = donors.Settings();
  settings.patience = restarts ? milliseconds(600'000) : milliseconds(300);
  CheckedStore store(settings);
  store.ExpectLosses();
  store.Append(10 * kPagesPerMiB);
  const size_t at_stake = store.Report(donors[0].url()).stored_bytes / kPageSize;
  restarts ? donors[0].Restart() : donors[0].Kill();
  store.Until("the loss", [&] { return store->LossReason().has_value(); });
  CHECK_THAT(store->LossReason()->message, ContainsSubstring(donors[0].url()) &&
                                               ContainsSubstring("; use --redundancy") &&
                                               ContainsSubstring(restarts ? "restarted" : "--patience"));
  CHECK(store.ReadAll() == at_stake);
  store.RewriteAll();
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("the death of the private server is a loss at once") {
  const ScratchDirectory scratch;
  const std::string program = scratch.path() + "/memserver";
  std::filesystem::create_symlink(std::filesystem::absolute(MemserverProgram()), program);
  CheckedStore store({.patience = milliseconds(600'000), .memserver_path = program});
  store.ExpectLosses();
  store.Append(64);
  const pid_t server = ProcessStartedAs(program);
  REQUIRE(server > 0);
  kill(server, SIGKILL);
  store.Until("the loss", [&] { return store->LossReason().has_value(); });
  CHECK_THAT(store->LossReason()->message, ContainsSubstring("has died"));
}

TEST_CASE("a stopped server is read from if reads are one-sided, and new slabs come from elsewhere") {
  const std::string transport = GENERATE(from_range(Transports()));
  if (transport == "tcp") return;
  Donors donors(transport, 1, 8);
  donors.emplace_back(transport, 32);
  donors[1].Fill();
  CheckedStore store(donors.Settings());
  store.Append(2 * kPagesPerMiB);
  donors[0].process().Signal(SIGSTOP);
  donors[1].Unfill();
  store.UntilOutside("room", [&] { return store->FreePages() > 32 * kPagesPerMiB; });
  store.Append(12 * kPagesPerMiB);
  CHECK(store->Counters().remote_bytes == 14 * kMiB);
  CHECK(store.ReadAll() == 0);
}

// An encrypted page is checked by its tag.
StoreSettings EncryptedOrNot(StoreSettings settings) {
  settings.encrypt = GENERATE(false, true);
  settings.no_encrypt = !settings.encrypt;
  return settings;
}

TEST_CASE("a piece with a wrong checksum is replaced from the others") {
  if (!MayFlipBits(Catch::getResultCapture().getCurrentTestName())) return;
  const std::string transport = GENERATE(from_range(Transports()));
  const std::string mode = GENERATE("copies=2", "2+2");
  Donors donors(transport, Redundancy::Parse(mode)->pieces(), 32);
  CheckedStore store(EncryptedOrNot(donors.Settings(mode)));
  store.Append(4 * kPagesPerMiB);
  // A piece that no read asks for is not found out, so go on until one that is read has been spoilt.
  // Slabs are reused in turn, so donors taken in turn could always be the ones that are not read from.
  std::mt19937 random(1);
  for (size_t round = 0; store->Counters().checksum_failures == 0; ++round) {
    REQUIRE(round < 100);
    store.RewriteAll();
    store.UntilWhole();
    donors[random() % donors.size()].FlipBits(1000);
    CHECK(store.ReadAll() == 0);
  }
  store.Until("replacement", [&] { return store->Counters().pages_repaired > 0; });
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("a spoilt piece that nothing reads is found and replaced in the background") {
  if (!MayFlipBits(Catch::getResultCapture().getCurrentTestName())) return;
  const std::string mode = GENERATE("copies=3", "2+2", "4+1");
  const size_t servers = Redundancy::Parse(mode)->pieces();
  Donors donors("shm", servers, 32);
  StoreSettings settings = EncryptedOrNot(donors.Settings(mode));
  settings.scrub = {.first_after = {}, .between_steps = std::chrono::milliseconds(1), .between_passes = {}};
  CheckedStore store(settings);
  store.Append(kPagesPerMiB);
  // Parity does not look like a page, so FlipBits finds nothing in it.
  size_t spoilt = 0;
  for (size_t i = GENERATE(0, 1, 2); spoilt == 0; ++i) spoilt = donors[i % servers].FlipBits(10);
  store.Until("the repair", [&] { return store->Counters().pages_repaired == spoilt; });
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("without redundancy a wrong checksum loses that page and no other") {
  if (!MayFlipBits(Catch::getResultCapture().getCurrentTestName())) return;
  Donors donors(GENERATE(from_range(Transports())), 1, 16);
  CheckedStore store(EncryptedOrNot(donors.Settings()));
  store.ExpectLosses();
  store.Append(2 * kPagesPerMiB);
  REQUIRE(donors[0].FlipBits(5) == 5);
  CHECK(store.ReadAll() == 5);
  CHECK_THAT(store->LossReason()->message,
             ContainsSubstring("checksum") && ContainsSubstring(donors[0].url()));
}

}  // namespace
}  // namespace farheap::testing
