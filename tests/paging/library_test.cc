#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include "tests/catch.h"
#include <chrono>
#include <cstring>
#include <numeric>
#include <thread>
#include <vector>

#include "allocator/include/farheap.hpp"
#include "common/base/page.h"

namespace farheap {
namespace {

constexpr size_t kBudget = 8 * kMiB;

// The library starts once in a process, so its refusals are tried on the way.
void Start() {
  static const bool started = [] {
    const char* const flags[] = {"--assume-no-pinning", nullptr};
    far_settings settings{.size = sizeof settings, .local_bytes = kPageSize, .flags = flags};
    CHECK(far_init(&settings) == -1);
    CHECK_THAT(far_last_error(), ContainsSubstring("--local"));
    settings.local_bytes = kBudget;
    const bool worked = far_init(&settings) == 0;
    CHECK((far_init(&settings) == -1 && errno == EALREADY));
    return worked;
  }();
  REQUIRE(started);
}

struct far_stats Stats() {
  struct far_stats stats{};
  REQUIRE(far_stats(&stats) == 0);
  return stats;
}

size_t Resident(void* block, size_t bytes) {
  std::vector<unsigned char> present(bytes / kPageSize);
  REQUIRE(mincore(block, bytes, present.data()) == 0);
  return static_cast<size_t>(std::count(present.begin(), present.end(), 1)) * kPageSize;
}

template <typename Condition>
bool Eventually(Condition condition) {
  for (int i = 0; i < 30000 && !condition(); ++i) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return condition();
}

char* Filled(size_t bytes, char value) {
  auto* block = static_cast<char*>(far_aligned_alloc(kPageSize, bytes));
  REQUIRE(block != nullptr);
  return static_cast<char*>(std::memset(block, value, bytes));
}

bool Holds(const char* block, size_t bytes, char value) {
  return static_cast<size_t>(std::count(block, block + bytes, value)) == bytes;
}

TEST_CASE("Containers larger than the budget go out and come back") {
  Start();
  const struct far_stats before = Stats();
  std::vector<uint64_t, allocator<uint64_t>> numbers(4 * kBudget / sizeof(uint64_t));
  std::pmr::vector<uint64_t> copy(numbers.size(), resource());
  std::iota(numbers.begin(), numbers.end(), 1);
  std::copy(numbers.begin(), numbers.end(), copy.begin());
  CHECK(std::accumulate(copy.begin(), copy.end(), uint64_t{0}) == copy.size() * (copy.size() + 1) / 2);
  CHECK(Stats().pages_written > before.pages_written);
  CHECK(Stats().pages_fetched > before.pages_fetched);
  CHECK(Stats().budget_bytes == kBudget);
  CHECK(Stats().local_bytes <= kBudget);
}

TEST_CASE("Evict, prefetch and pin decide where a block is") {
  Start();
  char* block = Filled(kMiB, 'x');
  REQUIRE(far_evict(block, kMiB) == 0);
  CHECK(Eventually([&] { return Resident(block, kMiB) == 0; }));
  REQUIRE(far_prefetch(block, kMiB) == 0);
  CHECK(Eventually([&] { return Resident(block, kMiB) == kMiB; }));

  REQUIRE((far_pin(block, kMiB) == 0 && far_pin(block, kMiB) == 0 && far_unpin(block, kMiB) == 0));
  far_free(Filled(4 * kBudget, 'y'));
  CHECK(Resident(block, kMiB) == kMiB);
  REQUIRE((far_unpin(block, kMiB) == 0 && far_evict(block, kMiB) == 0));
  CHECK(Eventually([&] { return Resident(block, kMiB) == 0; }));
  CHECK(Holds(block, kMiB, 'x'));
  far_free(block);
}

TEST_CASE("A prefetched range stays while other pages come and go") {
  Start();
  constexpr size_t kHinted = kBudget / 3 / kPageSize * kPageSize;
  char* block = Filled(8 * kBudget, 'x');
  char* hinted = block + 4 * kBudget;
  REQUIRE(far_prefetch(hinted, kHinted) == 0);
  CHECK(Eventually([&] { return Resident(hinted, kHinted) == kHinted; }));
  const uint64_t evicted = Stats().pages_evicted;
  CHECK(Holds(block, kBudget / 2, 'x'));
  CHECK(Stats().pages_evicted > evicted);
  CHECK(Resident(hinted, kHinted) == kHinted);
  CHECK(Resident(block, 8 * kBudget) <= kBudget);
  CHECK(Holds(hinted, kHinted, 'x'));
  far_free(block);
}

TEST_CASE("Pinning a far block makes room for it first") {
  Start();
  char* block = Filled(4 * kBudget, 'p');
  const struct far_stats before = Stats();
  CHECK((far_pin(block + 1, SIZE_MAX) == -1 && errno == EINVAL));
  REQUIRE(far_pin(block, kBudget / 2) == 0);
  CHECK(Resident(block, kBudget / 2) == kBudget / 2);
  CHECK(Stats().pages_fetched > before.pages_fetched);
  CHECK(Stats().peak_local_bytes <= std::max<uint64_t>(before.peak_local_bytes, kBudget));
  CHECK((far_unpin(block, kBudget) == -1 && errno == EINVAL));
  CHECK_THAT(far_last_error(), ContainsSubstring("not pinned"));
  REQUIRE(far_unpin(block, kBudget / 2) == 0);
  CHECK(far_unpin(block, kBudget / 2) == -1);
  CHECK(Holds(block, 4 * kBudget, 'p'));
  far_free(block);
}

TEST_CASE("Growing a far block moves its pages without fetching them") {
  Start();
  char* block = Filled(4 * kBudget, 'g');
  const uint64_t fetched = Stats().pages_fetched;
  const auto old_address = reinterpret_cast<uintptr_t>(block);
  block = static_cast<char*>(far_realloc(block, 256 * kBudget));
  REQUIRE((block != nullptr && reinterpret_cast<uintptr_t>(block) != old_address));
  CHECK(Stats().pages_fetched - fetched < kBudget / 4 / kPageSize);
  CHECK(Holds(block, 4 * kBudget, 'g'));
  CHECK(Stats().pages_fetched - fetched >= 3 * kBudget / kPageSize);
  far_free(block);
}

TEST_CASE("A child has a snapshot of the far heap, and a heap of its own") {
  Start();
  char* block = Filled(3 * kBudget, 'a');
  const pid_t child = fork();
  if (child == 0) _exit(Holds(block, 3 * kBudget, 'a') && far_calloc(1, kBudget) != nullptr ? 0 : 1);
  std::memset(block, 'b', 3 * kBudget);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(Holds(block, 3 * kBudget, 'b'));
  far_free(block);
}

TEST_CASE("Failures come back as errno and a sentence, and malloc is left alone") {
  Start();
  CHECK((far_malloc(SIZE_MAX / 2) == nullptr && errno == ENOMEM));
  CHECK((far_aligned_alloc(24, 8) == nullptr && errno == EINVAL));
  std::vector<char> ordinary(kMiB);
  CHECK((far_pin(ordinary.data(), ordinary.size()) == -1 && errno == EINVAL));
  CHECK_THAT(far_last_error(), ContainsSubstring("not far memory"));
  char* block = static_cast<char*>(far_realloc(Filled(kPageSize, 'z'), kMiB));
  CHECK(far_usable_size(block) >= kMiB);
  CHECK(Holds(block, kPageSize, 'z'));
  far_free(block);
}

}  // namespace
}  // namespace farheap
