// An ordinary program that knows nothing of paging. Prints the microseconds that an access takes.
#include <cstdlib>
#include <future>
#include <memory>
#include <vector>

#include "cli/bench/arguments.h"
#include "common/base/clock.h"
#include "common/base/page.h"
#include "common/text/number.h"

namespace farheap::bench {
namespace {

// Each thread makes `accesses` of its own, and the time is that of all of them together.
Result<double> MeasureThreads(const Pattern& pattern, std::span<std::byte> memory, uint64_t threads,
                              uint64_t accesses) {
  if (pattern.writes) return Error{"threads can only read; choose a pattern that does not write"};
  CheckedPages pages(memory);
  if (Result<double> warm_up = pages.Run(pattern, 0, accesses); !warm_up) return warm_up;
  const Time start = Clock::now();
  std::vector<std::future<Result<double>>> runs;
  for (uint64_t thread = 1; thread <= threads; ++thread) {
    runs.push_back(std::async(std::launch::async, [&, thread] {
      return pages.Run(pattern, thread * accesses, (thread + 1) * accesses);
    }));
  }
  for (auto& run : runs) {
    if (Result<double> outcome = run.get(); !outcome) return outcome;
  }
  const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start;
  return elapsed.count() / static_cast<double>(threads * accesses);
}

Result<double> Touch(std::span<char*> args) {
  if (args.size() != 3 && args.size() != 5) return Error{"usage: touch PATTERN SIZE [THREADS ACCESSES]"};
  const Result<Workload> workload = ParseWorkload(args[1], args[2]);
  if (!workload) return workload.error();
  const std::unique_ptr<void, void (*)(void*)> array(std::aligned_alloc(kPageSize, workload->bytes),
                                                     std::free);
  if (!array) return SystemError("cannot allocate the array");
  const std::span memory(static_cast<std::byte*>(array.get()), workload->bytes);
  if (args.size() == 3) return Measure(workload->pattern, memory);

  const Result<uint64_t> threads = ParseCount(args[3], 1, 1024);
  if (!threads) return threads.error();
  const Result<uint64_t> accesses = ParseCount(args[4], 1, UINT32_MAX);
  if (!accesses) return accesses.error();
  return MeasureThreads(workload->pattern, memory, *threads, *accesses);
}

}  // namespace
}  // namespace farheap::bench

int main(int argc, char** argv) { return farheap::bench::Report(farheap::bench::Touch({argv, argv + argc})); }
