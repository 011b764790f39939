#include "pager/daemon/observe/outside_meter.h"

#include "common/base/format.h"
#include "common/base/less.h"
#include "common/base/log.h"
#include "common/text/size.h"
#include "host/client/client.h"
#include "pager/linux/proc/process_scan.h"

namespace farheap {

namespace {

constexpr Duration kWhileAsleep = std::chrono::seconds(5);
constexpr Duration kLongestDoubt = std::chrono::seconds(30);

}  // namespace

void OutsideMeter::Update(const std::vector<ProcessStat>& processes,
                          const std::function<std::set<pid_t>()>& paged, Time now) {
  uint64_t state = statistics_.local_bytes + statistics_.budget_bytes;
  for (const ProcessStat& process : processes)
    state += static_cast<uint64_t>(process.pid) + process.resident_pages + process.cpu_ticks;
  // Relatives may end, and others may write to shared memory, while the job sleeps.
  const bool due = now - kWhileAsleep >= next_at_ || (is_over_ && !warned_);
  if (now < next_at_ || (std::exchange(measured_state_, state) == state && !due)) return;
  const Status started = RunDetached(
      tasks_,
      [this, processes, paged = paged(), host = host_,
       has_relatives = statistics_.found_shared_pages_evicted > 0, local = statistics_.local_bytes,
       pending = statistics_.uncharged_bytes]() -> TaskQueue::Task {
        bool answers = true;
        const JobMemory memory = JobMemory::Measure(processes, paged, [&](pid_t pid, ByteRange mapping) {
          const Result<uint64_t> bytes = answers ? AskBytesOfMappedFile(host, pid, mapping) : Error{};
          answers = bytes || bytes.error().code == EPERM;
          return bytes ? std::optional(*bytes) : std::nullopt;
        });
        const uint64_t relatives = has_relatives ? JobMemory::MeasureRelatives(processes, paged) : UINT64_MAX;
        return [this, memory, local, pending, relatives, took = CpuTime(CLOCK_THREAD_CPUTIME_ID)] {
          statistics_.relatives_bytes = relatives;
          statistics_.most_uncharged_bytes = Less(memory.paged, std::min(local, statistics_.local_bytes));
          Finish(memory, local + pending, took);
        };
      });
  if (started) next_at_ = Time::max();
}

void OutsideMeter::Finish(const JobMemory& memory, uint64_t local_before, Duration took) {
  next_at_ = Clock::now() + std::max<Duration>(std::chrono::milliseconds(500), 100 * took);
  const uint64_t local = std::max(local_before, statistics_.local_bytes + statistics_.uncharged_bytes);
  statistics_.outside_bytes = memory.Outside(local);
  const uint64_t unpaged = knows_of_unpaged_ ? 0 : memory.unpaged;
  const uint64_t outside = Less(statistics_.outside_bytes, memory.unpaged - unpaged);
  // Under --max-stall the budget is not the user's figure, and may be tiny.
  is_over_ = statistics_.budget_mode != BudgetMode::kStall && outside > statistics_.budget_bytes;
  if (!is_over_) within_budget_at_ = Clock::now();
  // The memory of a new process, and what the pager has yet to count, may soon be paged or gone.
  const std::pair largest(memory.largest, memory.largest_unpaged.pid);
  const bool is_new = std::exchange(largest_, largest) != largest;
  const uint64_t in_doubt = is_new ? memory.Unregistered(local) + unpaged
                                   : (statistics_.has_uncounted_memory ? memory.Unregistered(local) : 0);
  const bool sure = is_over_ && (Less(outside, in_doubt) > statistics_.budget_bytes ||
                                 Clock::now() >= within_budget_at_ + kLongestDoubt);
  // One measurement may catch a process that is just attaching or ending.
  if (!std::exchange(was_sure_, sure) || !sure || std::exchange(warned_, true)) return;
  Log(Format("the job has {} of RAM outside its budget of {}: {}; leave room for that on this host{}",
             FormatSize(statistics_.outside_bytes), FormatSize(statistics_.budget_bytes),
             memory.DescribeOutside(local),
             memory.shared > statistics_.outside_bytes / 2 ? ", or see 'farheap swap --help'" : ""));
}

}  // namespace farheap
