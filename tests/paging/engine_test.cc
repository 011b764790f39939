#include <sys/mman.h>

#include "tests/catch.h"
#include <random>

#include "tests/paging/rig.h"

namespace farheap {
namespace {

constexpr size_t kBudget = 1024;
constexpr size_t kPages = 3 * kBudget;

KernelSupport Kernel() {
  const Result<KernelSupport> kernel = ProbeKernel();
  if (kernel) return *kernel;
  std::printf("%s\n", kernel.error().message.c_str());
  std::exit(77);
}

template <typename Condition>
bool Eventually(Condition condition) {
  for (int i = 0; i < 30000 && !condition(); ++i) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return condition();
}

void Fill(Rig& rig) {
  for (size_t page = 0; page < kPages; ++page) rig.Page(page)[7] = page + 1;
}

size_t WrongPages(Rig& rig) {
  size_t wrong = 0;
  for (size_t page = 0; page < kPages; ++page) {
    const volatile uint64_t* words = rig.Page(page);
    wrong += words[7] != page + 1 ? 1 : 0;
  }
  return wrong;
}

TEST_CASE("Threads that fault, write and discard at once lose nothing and leak no slot") {
  const KernelSupport kernel = Kernel();
  Rig rig(kernel, kBudget, kPages, GENERATE(true, false) && kernel.can_move);
  constexpr size_t kThreads = 3;
  constexpr size_t kShare = kPages / kThreads;
  std::atomic<size_t> wrong = 0;
  const auto work = [&](size_t thread) {
    std::vector<uint64_t> counts(kPages);
    std::mt19937_64 random(thread);
    for (size_t step = 0; step < 1500; ++step) {
      const size_t first = thread * kShare + random() % (kShare - 16);
      const size_t count = 1 + random() % 16;
      if (step % 20 == 0) {
        rig.Discard(first, count);
        std::fill_n(&counts[first], count, 0);
      }
      for (size_t page = first; page < first + count; ++page) {
        if (*rig.Page(page) != counts[page]) ++wrong;
        if (step % 2 == 0) *rig.Page(page) = ++counts[page];
      }
    }
  };
  {
    std::vector<std::jthread> threads;
    for (size_t thread = 0; thread < kThreads; ++thread) threads.emplace_back(work, thread);
  }
  CHECK(wrong == 0);
  rig.Discard(0, kPages);
  CHECK(Eventually([&] { return rig.store().stored == 0 && rig.local_pages() == 0; }));
  const Statistics& statistics = rig.Stop();
  CHECK(statistics.pages_written > 0);
  CHECK(statistics.pages_fetched > 0);
}

TEST_CASE("Read-only pages leave and come back") {
  const KernelSupport kernel = Kernel();
  Rig rig(kernel, kBudget, kPages, kernel.can_move);
  Fill(rig);
  REQUIRE(mprotect(rig.Page(0), kPages * kPageSize, PROT_READ) == 0);
  CHECK(WrongPages(rig) + WrongPages(rig) == 0);
  CHECK(rig.Stop().pages_fetched >= 2 * (kPages - kBudget));
}

TEST_CASE("Pages stay local while the store is full, and leave when it has room") {
  const KernelSupport kernel = Kernel();
  Rig rig(kernel, kBudget, kPages, kernel.can_move);
  rig.store().full = true;
  Fill(rig);
  CHECK(Eventually([&] { return rig.local_pages() == kPages; }));
  CHECK(rig.store().stored == 0);
  rig.store().full = false;
  CHECK(Eventually([&] { return rig.local_pages() <= kBudget; }));
  CHECK(WrongPages(rig) == 0);
  CHECK(rig.Stop().pages_fetched > 0);
}

}  // namespace
}  // namespace farheap
