#include <sys/mman.h>

#include "cli/bench/figures.h"
#include "common/base/page.h"
#include "common/os/mapping.h"

namespace farheap::bench {
namespace {

constexpr uint64_t kAccessesPerClockRead = 64;
constexpr size_t kMaxWaits = size_t{1} << 18;

class PatternRun {
 public:
  PatternRun(const Pattern& pattern, std::span<std::byte> memory)
      : pattern_(pattern), memory_(memory), pages_(memory) {}

  Result<double> PagesPerSecond(Duration duration) {
    const Time start = Clock::now();
    const uint64_t first = next_;
    do {
      const Result<double> ran = pages_.Run(pattern_, next_, next_ + kAccessesPerClockRead);
      if (!ran) return ran.error();
      next_ += kAccessesPerClockRead;
    } while (Clock::now() - start < duration);
    return static_cast<double>(next_ - first) / std::chrono::duration<double>(Clock::now() - start).count();
  }

  // Asking the kernel whether a page is present costs time, so this is apart from the throughput.
  Result<Figures> TimeMisses(Duration duration) {
    // Shared memory is never paged, so keeping a figure cannot cause a miss.
    const Result<Mapping> storage = Mapping::Shared(-1, kMaxWaits * sizeof(Duration));
    if (!storage) return storage.error();
    const std::span waits(reinterpret_cast<Duration*>(storage->data()), kMaxWaits);
    size_t misses = 0;
    const uint64_t first = next_;
    const Time end = Clock::now() + duration;
    for (; misses < waits.size() && (Clock::now() < end || (misses == 0 && next_ - first < pages_.size()));
         ++next_) {
      const size_t page = pattern_.PageAt(next_, pages_.size());
      unsigned char present = 0;
      if (mincore(&memory_[page * kPageSize], kPageSize, &present) != 0) return SystemError("mincore");
      const Time start = Clock::now();
      if (const Status visited = pages_.Visit(page, pattern_.writes); !visited) return visited.error();
      if ((present & 1) == 0) waits[misses++] = Clock::now() - start;
    }
    if (misses == 0)
      return Error{"no page was ever far, so there is nothing to time; give the servers more room"};
    return Figures{.stalled_share = static_cast<double>(misses) / static_cast<double>(next_ - first),
                   .wait_us = Percentiles(waits.first(misses))};
  }

  Status Check() const { return pages_.CheckNoWriteWasLost(); }

 private:
  Pattern pattern_;
  std::span<std::byte> memory_;
  CheckedPages pages_;
  uint64_t next_ = 0;
};

}  // namespace

Result<Figures> MeasurePaged(const Workload& workload, Duration duration) {
  const Result<Mapping> memory = Mapping::Anonymous(workload.bytes);
  if (!memory) return memory.error();
  PatternRun run(workload.pattern, memory->bytes());
  if (const Result<double> warm_up = run.PagesPerSecond(duration / 3); !warm_up) return warm_up.error();
  const Result<double> rate = run.PagesPerSecond(duration / 3);
  if (!rate) return rate.error();
  Result<Figures> figures = run.TimeMisses(duration / 3);
  if (!figures) return figures;
  if (const Status kept = run.Check(); !kept) return kept.error();
  figures->pages_per_second = *rate;
  return figures;
}

}  // namespace farheap::bench
