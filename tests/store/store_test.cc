#include <array>

#include "tests/catch.h"
#include "tests/store/checked_store.h"
#include "tests/store/donor.h"
#include "tests/store/page_pattern.h"

namespace farheap::testing {
namespace {

constexpr size_t kPagesPerMiB = kMiB / kPageSize;

StoreSettings Private() { return {.memserver_path = MemserverProgram()}; }

std::string Refusal(const StoreSettings& settings) {
  const auto store = OpenStore(settings);
  REQUIRE_FALSE(store);
  CHECK_THAT(store.error().message, ContainsSubstring("; ") && !ContainsSubstring("\n"));
  return store.error().message;
}

TEST_CASE("pages come back as they left, in every mode and over every transport") {
  const std::string transport = GENERATE(from_range(Transports()));
  const Donors donors(transport, 6, 32);
  for (const char* mode : {"none", "copies=3", "4+2", "3+1"}) {
    for (const bool encrypt : {false, true}) {
      CAPTURE(transport, mode, encrypt);
      StoreSettings settings = donors.Settings(mode);
      settings.encrypt = encrypt;
      settings.no_encrypt = !encrypt;
      CheckedStore store(settings);
      store.Append(6 * kPagesPerMiB);
      store.Churn(300);
      CHECK(store.ReadAll() == 0);
      store.UntilWhole();
      const double factor = static_cast<double>(settings.redundancy.pieces()) / settings.redundancy.data;
      CHECK(static_cast<double>(store->Counters().remote_bytes) == Approx(factor * 6 * kMiB).epsilon(0.04));
      CHECK(store->Counters().checksum_failures == 0);
    }
  }
}

TEST_CASE("larger buffers allow fetches of 2 MiB") {
  const Donors donors(GENERATE("shm", "tcp"), 3, 32);
  StoreSettings settings = donors.Settings(GENERATE("none", "2+1"));
  settings.buffer_bytes = 24 * kMiB;
  CheckedStore store(settings);
  CHECK(store->longest_fetch() == 2 * kPagesPerMiB);
  store.Append(16 * kPagesPerMiB + 100);
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("over shared memory the next poll reports a fetch, and many may be open") {
  CheckedStore store(Private());
  store.Append(256);
  size_t ahead = 0;
  for (const Slot slot = store.slot(0); store->Fetch({&slot, 1}, 0, Urgency::kAhead);) ++ahead;
  for (size_t page = 0; page < 128; ++page) {
    const Slot slot = store.slot(page);
    REQUIRE(store->Fetch({&slot, 1}, page, Urgency::kDemand));
  }
  std::vector<Arrival> arrivals(1024);
  CHECK(store->Poll(arrivals) == ahead + 128);
}

TEST_CASE("a slot lives until its last reference goes, even in the middle of a fetch") {
  CheckedStore store(Private());
  store.Append(1);
  for (int fork = 0; fork < 100'000; ++fork) store->Retain(store.slot(0));
  for (int fork = 0; fork < 100'000; ++fork) store->Release(store.slot(0));
  CHECK(store->Counters().remote_bytes == kPageSize);
  store.StartReading(0, 1, Urgency::kDemand);
  store.Delete([](size_t) { return true; });
  store.FinishReading();
  CHECK(store->Counters().remote_bytes == 0);
}

TEST_CASE("a page is replaced if a single bit has changed, and only then") {
  StoreSettings settings = Private();
  settings.encrypt = GENERATE(false, true);
  CheckedStore store(settings);
  std::array<std::byte, kPageSize> page{std::byte{1}};
  Slot slot = store->Put(page);
  for (size_t bit = 1; bit < kPageSize * 8; bit += 61) {
    CHECK_FALSE(store->Replace(slot, page));
    page[bit / 8] ^= std::byte{1} << bit % 8;
    slot = store->Replace(slot, page).value();
  }
  store.Until("only the last page is stored", [&] {
    return store->Counters().held_bytes == 0 && store->Counters().remote_bytes == kPageSize;
  });
}

TEST_CASE("a page that several processes put is stored once, for as long as any of them holds it") {
  StoreSettings settings = Private();
  settings.encrypt = GENERATE(false, true);
  CheckedStore store(settings);
  std::array<std::byte, kPageSize> page{std::byte{1}};
  const auto stored = [&](size_t pages) {
    store.Until("that many pages are stored", [&] {
      return store->Counters().held_bytes == 0 && store->Counters().remote_bytes == pages * kPageSize;
    });
  };
  const Slot first = store->PutOnce(Slot::kNone, page, 7).slot;
  CHECK(store->PutOnce(Slot::kNone, page, 7).slot == first);
  stored(1);
  page.back() = std::byte{1};
  const Store::Stored changed = store->PutOnce(first, page, 7);
  CHECK(changed.written);
  stored(2);
  store->Release(changed.slot);
  stored(1);
  CHECK(store->PutOnce(Slot::kNone, page, 7).written);
  CHECK(store->PutOnce(Slot::kNone, page, 8).written);
}

TEST_CASE("pages put beyond the room wait in memory and can be fetched at once") {
  CheckedStore store(Private());
  std::vector<Slot> slots;
  for (uint64_t version = 0; version < 2000; ++version) {
    const PageWords words = PagePattern(version);
    slots.push_back(store->Put(std::as_bytes(std::span(words))));
  }
  CHECK(store->write_credits() == 0);
  CHECK_FALSE(store->Full());
  REQUIRE(store->Fetch({&slots.back(), 1}, 7, Urgency::kDemand));
  Arrival arrival;
  REQUIRE(store->Poll({&arrival, 1}) == 1);
  CHECK(std::memcmp(arrival.bytes.data(), PagePattern(1999).data(), kPageSize) == 0);
  store->Recycle(arrival);
  store.UntilWhole();
  CHECK(store->Counters().remote_bytes == 2000 * kPageSize);
}

TEST_CASE("an idle store asks for no wake-up, except to scrub") {
  const Donors donors(GENERATE(from_range(Transports())), 3, 16);
  StoreSettings settings = donors.Settings(GENERATE("none", "copies=2"));
  if (settings.redundancy.spare > 0) settings.scrub.between_steps = {};
  CheckedStore store(settings);
  store.Append(4 * kPagesPerMiB);
  store.UntilOutside("rest", [&] { return !store->PrepareToSleep().has_value(); });
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("deleting pages gives memory back, even if every slab keeps a few") {
  const Donors donors("shm", 1, 128);
  CheckedStore store(donors.Settings());
  store.Append(96 * kPagesPerMiB);
  CHECK(donors.UsedBytes() >= 96 * kMiB);
  store.Delete([](size_t page) { return page % 16 != 0; });
  store.UntilOutside("compaction", [&] { return donors.UsedBytes() <= (6 + 12) * kMiB; });
  CHECK(store.ReadAll() == 0);
  store.Delete([](size_t) { return true; });
  store.UntilOutside("release", [&] { return donors.UsedBytes() <= 4 * kMiB; });
}

TEST_CASE("4+2 is granted at most 1.6 times its data, after random rewriting too") {
  const Donors donors("shm", 8, 48);
  CheckedStore store(donors.Settings("4+2"));
  store.Append(180 * kPagesPerMiB);
  std::mt19937 random(1);
  for (size_t i = 0; i < store.size(); ++i) store.Rewrite(random() % store.size());
  store.UntilWhole();
  const double ratio = static_cast<double>(donors.UsedBytes()) / (180 * kMiB);
  std::printf("4+2 on 8 servers is granted %.3f times its 180 MiB\n", ratio);
  CHECK(ratio <= 1.6);
}

TEST_CASE("pages are placed by free space") {
  Donors donors("shm", 1, 16);
  donors.emplace_back("shm", 112);
  CheckedStore store(donors.Settings());
  CHECK(store->FreePages() == 128 * kPagesPerMiB);
  store.Append(64 * kPagesPerMiB);
  CHECK(store.Report(donors[1].url()).stored_bytes >= 3 * store.Report(donors[0].url()).stored_bytes);
  store.Append(60 * kPagesPerMiB);
  CHECK(store->Counters().remote_bytes == 124 * kMiB);
}

TEST_CASE("a server sees nothing of a sealed page") {
  if (!MayFlipBits(Catch::getResultCapture().getCurrentTestName())) return;
  Donors donors("tcp", 1, 16);
  StoreSettings settings = donors.Settings();
  settings.encrypt = GENERATE(true, false);
  CheckedStore store(settings);
  store.Append(kPagesPerMiB);
  const bool found_plain_text = donors[0].FlipBits(1, true) == 1;
  CHECK(found_plain_text == !settings.encrypt);
}

TEST_CASE("a store that cannot start says why and what to do") {
  const ScratchDirectory scratch;
  const std::string key = scratch.Write("key", "the key of this cluster\n");
  Donors donors("tcp", 2, 16, {"--key-file", key});
  StoreSettings settings = donors.Settings();
  settings.key_file = key;
  CHECK(OpenStore(settings));

  SECTION("a server that its redundancy needs is down") {
    settings.redundancy = {1, 1};
    donors[1].Kill();
    CHECK_THAT(Refusal(settings), ContainsSubstring(donors[1].url()));
  }
  SECTION("the key is another") {
    settings.key_file = scratch.Write("other", "the key of another cluster\n");
    CHECK_THAT(Refusal(settings), ContainsSubstring("key"));
  }
  SECTION("there are too few servers") {
    settings.redundancy = {4, 2};
    CHECK_THAT(Refusal(settings), ContainsSubstring("needs 6 different servers, but only 2"));
    CHECK_THAT(Refusal({.redundancy = {1, 1}}), ContainsSubstring("none is named"));
  }
  SECTION("two URLs lead to one server") {
    settings.servers = {donors[0].url(), "tcp://localhost:" + std::to_string(donors[0].proxy().port())};
    settings.redundancy = {1, 1};
    CHECK_THAT(Refusal(settings), ContainsSubstring("but only 1"));
  }
  SECTION("the spill directory is missing") {
    settings.spill_dir = scratch.path() + "/missing";
    CHECK_THAT(Refusal(settings), ContainsSubstring("--spill-dir"));
  }
}

}  // namespace
}  // namespace farheap::testing
