#include "common/os/worker_threads.h"

#include <numeric>
#include <set>

#include "common/os/proc_files.h"
#include "tests/catch.h"

namespace farheap {
namespace {

size_t Threads() { return ProcDirectory::Self().Status().Number("Threads").value(); }

TEST_CASE("each item is done once before the call returns, and no worker does two at a time") {
  WorkerThreads workers(GENERATE(2, 5));
  std::array<size_t, Workers::kMost> by_worker{};
  size_t all = 0;
  for (size_t round = 0; round < 3000; ++round) {
    std::vector<int> done(round % 70);
    workers.ForEach(done.size(), round % 300, [&](size_t item, size_t worker) {
      ++done[item];
      ++by_worker.at(worker);
    });
    REQUIRE(std::ranges::count(done, 1) == std::ssize(done));
    all += done.size();
  }
  CHECK(std::accumulate(by_worker.begin(), by_worker.end(), size_t{0}) == all);
}

TEST_CASE("the workers run at the same time") {
  WorkerThreads workers(3);
  std::atomic<size_t> started = 0;
  std::array<size_t, 3> worker_of{};
  workers.ForEach(3, 1000, [&](size_t item, size_t worker) {
    worker_of.at(item) = worker;
    for (++started; started < 3;) std::this_thread::yield();
  });
  CHECK(std::set(worker_of.begin(), worker_of.end()).size() == 3);
}

TEST_CASE("no thread is started for little work, or while others want the cores") {
  const size_t before = Threads();
  WorkerThreads workers(4);
  size_t pages = 0;
  workers.ForEachPage(40, [&](size_t, size_t) { ++pages; });
  workers.SetContended(true);
  workers.ForEachPage(1000, [&](size_t, size_t) { ++pages; });
  CHECK(pages == 1040);
  CHECK(Threads() <= before);
}

}  // namespace
}  // namespace farheap
