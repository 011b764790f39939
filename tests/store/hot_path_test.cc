#include <cstdlib>

#include "tests/catch.h"
#include "tests/store/checked_store.h"
#include "tests/store/donor.h"
#include "tests/store/page_pattern.h"

namespace {
thread_local size_t allocations = 0;
}  // namespace

// Not inlined, or the compiler takes the pairing of malloc with delete for a mistake.
[[gnu::noinline]] void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace farheap::testing {
namespace {

constexpr size_t kPages = 64 * kMiB / kPageSize;

// Returns the median, in microseconds, of `step` for each page in a scattered order.
template <typename Step>
double Median(std::vector<Duration>& times, Step step) {
  for (size_t i = 0; i < kPages; ++i) {
    const Time start = Clock::now();
    step(i * 7919 % kPages);
    times[i] = Clock::now() - start;
  }
  std::nth_element(times.begin(), times.begin() + kPages / 2, times.end());
  return std::chrono::duration<double, std::micro>(times[kPages / 2]).count();
}

TEST_CASE("once the slabs are granted, putting, fetching and releasing allocate nothing") {
  const auto [mode, encrypt] = GENERATE(table<const char*, bool>(
      {{"none", false}, {"copies=2", false}, {"copies=3", false}, {"4+2", false}, {"none", true}}));
  const Donors donors("shm", Redundancy::Parse(mode)->pieces(), 96);
  StoreSettings settings = donors.Settings(mode);
  settings.encrypt = encrypt;
  settings.scrub.between_steps = {};
  CheckedStore store(settings);
  store.Append(kPages);
  for (size_t i = 0; i < kPages; ++i) store.Rewrite(i * 7919 % kPages);
  store.UntilOutside("rest", [&] { return !store->PrepareToSleep().has_value(); });
  std::vector<Slot> slots;
  for (size_t page = 0; page < kPages; ++page) slots.push_back(store.slot(page));
  std::vector<Duration> times(kPages);
  const PageWords words = PagePattern(0);

  size_t arrived = 0;
  Arrival arrival;
  const size_t at_start = allocations;
  const double fetch = Median(times, [&](size_t page) {
    if (!store->Fetch({&slots[page], 1}, 0, Urgency::kDemand) || store->Poll({&arrival, 1}) != 1) return;
    arrived += arrival.lost.empty() ? 1 : 0;
    store->Recycle(arrival);
  });
  const size_t in_fetches = allocations - at_start;
  size_t allocating_puts = 0;
  const double put = Median(times, [&](size_t page) {
    const size_t before = allocations;
    store->Release(std::exchange(slots[page], store->Put(std::as_bytes(std::span(words)))));
    store->Poll({&arrival, 1});
    allocating_puts += allocations != before ? 1 : 0;
  });
  std::printf("%s%s: fetch %.2f us, put %.2f us\n", mode, encrypt ? " sealed" : "", fetch, put);
  CHECK(arrived == kPages);
  CHECK(in_fetches == 0);
  // Asking for a slab, or giving one back, does allocate.
  CHECK(allocating_puts <= kPages / 256);
}

}  // namespace
}  // namespace farheap::testing
