#include "tools/simulate/replay.h"

#include "pager/policy/prefetcher.h"
#include "pager/policy/stall_controller.h"
#include "pager/testing/fake_job.h"

namespace farheap::simulate {
namespace {

using testing::FakeMemory;

class NoPrefetch final : public PrefetchPolicy {
 public:
  void SetCapacity(PageCount /*budget*/) override {}
  size_t OnMiss(const PageMiss& /*miss*/, const IsRemote& /*remote*/,
                std::span<PageNumber> /*out*/) override {
    return 0;
  }
  void OnArrival(PageKey /*key*/, PageBytes /*bytes*/) override {}
  void Issued(size_t /*pages*/) override {}
  void Forget(SpaceId /*space*/) override {}
  uint64_t pages_used() const override { return 0; }
};

class Replayer {
 public:
  Replayer(size_t span, size_t budget, PrefetchPolicy& prefetch)
      : memory_(std::make_shared<FakeMemory>(scheduler_, quirks_, PageCount(span))),
        agent_(std::make_shared<testing::FakeAgent>(scheduler_, *memory_, mapping_lock_)),
        job_(scheduler_, PageCount(budget), prefetch, quirks_) {
    memory_->ForEach(memory_->area(),
                     [](testing::FakePage& page) { page.mapping = {.mapped = true, .registered = true}; });
    job_.Add(*memory_);
    job_.SpaceOf(*memory_).advice().Assign(memory_->area(), {.reported = true});
    job_.engine.AttachAgent(job_.SpaceOf(*memory_), agent_->Connect(), false);
  }

  void Apply(Access access) {
    const PageNumber number = FakeMemory::kFirstPage + PageCount(uint32_t{access.page});
    if (access.kind == Kind::kFree) {
      memory_->DontNeed(1, OnePage(number));
      return RunUntilIdle();
    }
    // A trace does not say what a page holds, so none is taken for all zeros.
    const bool write = access.kind == Kind::kWrite ||
                       job_.SpaceOf(*memory_).pages().StateOf(number) == PageState::kUntouched;
    while (memory_->Try(1, number, write) == FakeMemory::Access::kFaulted) RunUntilIdle();
    if (write) (*memory_)[number].entry.value = ++last_value_;
  }

  Traffic TrafficSince(const Traffic& start) const {
    const Statistics& all = job_.statistics;
    const uint64_t misses = all.demand_misses + all.late_prefetches;
    return {misses - start.misses,
            all.pages_prefetched - start.prefetched,
            memory_->fills - misses - start.prefetched_runs,
            memory_->fetched_pages_used - misses - start.prefetched_used,
            all.pages_evicted - start.evicted,
            memory_->moves - start.evicted_runs,
            all.pages_written - start.written};
  }

  MissCurve::Points curve() {
    job_.engine.UpdateStatistics();
    return job_.statistics.miss_curve;
  }

  const Statistics& statistics() const { return job_.statistics; }
  void SetBudget(uint64_t bytes) {
    job_.engine.SetBudget(bytes);
    RunUntilIdle();
  }

 private:
  void RunUntilIdle() {
    while (*job_.Turn(std::array{memory_.get()}) || agent_->RunBatch()) {
    }
  }

  testing::Scheduler scheduler_{1};
  testing::Quirks quirks_;
  bool mapping_lock_ = false;
  std::shared_ptr<FakeMemory> memory_;
  std::shared_ptr<testing::FakeAgent> agent_;
  testing::FakeJob job_;
  uint64_t last_value_ = 0;
};

}  // namespace

std::vector<Second> ReplayWithMaxStall(size_t pages, double most_stalled, int seconds, const Load& load) {
  constexpr Duration kPeriod = std::chrono::milliseconds(100);
  constexpr Duration kAccess = std::chrono::microseconds(20);
  constexpr Duration kMiss = std::chrono::microseconds(400);
  Prefetcher prefetcher;
  const size_t most = pages + pages / 4;
  Replayer replayer(pages, most, prefetcher);
  for (uint32_t page = 0; page < pages; ++page) replayer.Apply(Access{page, Kind::kWrite});
  StallController controller(most_stalled, most * kPageSize);
  const Statistics& all = replayer.statistics();
  std::vector<Second> course(static_cast<size_t>(seconds));
  for (int tick = 0; tick < 10 * seconds; ++tick) {
    PagingPeriod period;
    const uint64_t evicted = all.pages_evicted;
    while (period.length < kPeriod) {
      const uint64_t misses = all.demand_misses + all.late_prefetches;
      if (const std::optional<uint32_t> page = load(tick / 10)) replayer.Apply(Access{*page, Kind::kRead});
      const Duration stalled = kMiss * static_cast<long>(all.demand_misses + all.late_prefetches - misses);
      period.stalled += stalled;
      period.length += kAccess + stalled;
    }
    period.evicted_bytes = (all.pages_evicted - evicted) * kPageSize;
    period.local_bytes = all.local_bytes;
    replayer.SetBudget(controller.Update(period, 256 * kPageSize, most * kPageSize));
    Second& second = course[static_cast<size_t>(tick / 10)];
    second = {all.budget_bytes / kPageSize, second.stalled + period.stalled_share() / 10};
  }
  return course;
}

Outcome Replay(const Trace& trace, size_t budget_pages, Prefetch prefetch) {
  Prefetcher on;
  NoPrefetch off;
  Replayer replayer(trace.span, budget_pages,
                    prefetch == Prefetch::kOn ? static_cast<PrefetchPolicy&>(on) : off);
  Traffic warm_up;
  for (size_t i = 0; i < trace.accesses.size(); ++i) {
    if (i == trace.warm_up) warm_up = replayer.TrafficSince({});
    replayer.Apply(trace.accesses[i]);
  }
  return {replayer.TrafficSince(warm_up), replayer.curve()};
}

}  // namespace farheap::simulate
