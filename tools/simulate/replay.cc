#include "tools/simulate/replay.h"

#include "pager/core/stall_limit.h"
#include "pager/policy/prefetcher.h"
#include "pager/testing/fake_hits.h"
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
  Replayer(size_t span, size_t budget, PrefetchPolicy& prefetch, Hits hits, const Costs& costs)
      : costs_(costs),
        hits_(scheduler_, costs.look * 100),
        memory_(std::make_shared<FakeMemory>(scheduler_, quirks_, PageCount(span))),
        agent_(std::make_shared<testing::FakeAgent>(scheduler_, *memory_, mapping_lock_)),
        job_(scheduler_, PageCount(budget), prefetch, quirks_) {
    memory_->ForEach(memory_->area(),
                     [](testing::FakePage& page) { page.mapping = {.mapped = true, .registered = true}; });
    job_.Add(*memory_);
    job_.SpaceOf(*memory_).advice().Assign(memory_->area(), {.reported = true});
    job_.engine.AttachAgent(job_.SpaceOf(*memory_), agent_->Connect(), false);
    if (hits == Hits::kSeen) job_.engine.WatchHits(hits_, {}, 0);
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
    while (memory_->Try(1, number, write) == FakeMemory::Access::kFaulted) ServeFault();
    if (write) (*memory_)[number].entry.value = ++last_value_;
    Wait(costs_.access);
  }

  void Wait(Duration time) {
    scheduler_.Advance(time);
    if (scheduler_.now() >= wake_at_) RunUntilIdle();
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

  Time now() const { return scheduler_.now(); }
  Engine& engine() { return job_.engine; }
  const Statistics& statistics() const { return job_.statistics; }

  void RunUntilIdle() {
    for (bool worked = true; worked;) {
      worked = *job_.Turn(std::array{memory_.get()}) || agent_->RunBatch();
      if (hits_.asked_of()) hits_.Answer(job_.engine, memory_.get());
    }
    wake_at_ = job_.engine.PrepareToSleep();
  }

 private:
  void ServeFault() {
    Statistics& all = job_.statistics;
    const uint64_t misses = all.demand_misses;
    const uint64_t prefetched = all.pages_prefetched;
    RunUntilIdle();
    if (all.demand_misses == misses) return;
    const Duration stalled =
        costs_.miss + costs_.prefetched_page * static_cast<Duration::rep>(all.pages_prefetched - prefetched);
    scheduler_.Advance(stalled);
    all.stall_ns +=
        static_cast<uint64_t>(std::chrono::nanoseconds(stalled).count()) - kTuning.unseen_fault_ns;
  }

  testing::Scheduler scheduler_{1};
  const Costs costs_;
  testing::FakeHits hits_;
  Time wake_at_;
  testing::Quirks quirks_;
  bool mapping_lock_ = false;
  std::shared_ptr<FakeMemory> memory_;
  std::shared_ptr<testing::FakeAgent> agent_;
  testing::FakeJob job_;
  uint64_t last_value_ = 0;
};

}  // namespace

std::vector<Second> ReplayWithMaxStall(const Service& service, const Load& load) {
  constexpr Duration kPeriod = std::chrono::milliseconds(100);
  Prefetcher prefetcher;
  const PageCount most(service.pages + service.pages / 4);
  Replayer replayer(service.pages, most.value(), prefetcher, service.hits, service.costs);
  const auto fill = [&](size_t first, size_t end) {
    for (size_t page = first; page < end; ++page)
      replayer.Apply(Access{static_cast<uint32_t>(page), Kind::kWrite});
  };
  fill(service.late_pages, service.pages);
  const Statistics& all = replayer.statistics();
  StallLimit limit(replayer.engine(), all, service.most_stalled, 256);
  std::vector<Second> course(static_cast<size_t>(service.seconds));
  for (int tick = 0; tick < 10 * service.seconds; ++tick) {
    if (tick == 100) fill(0, service.late_pages);
    const PeriodMeter before(all, replayer.now());
    replayer.RunUntilIdle();
    bool worked = false;
    while (replayer.now() < before.at + kPeriod) {
      const std::optional<uint32_t> page = load(tick / 10);
      page ? replayer.Apply(Access{*page, Kind::kRead}) : replayer.Wait(kPeriod / 10);
      worked = worked || page;
    }
    PagingPeriod period = PeriodMeter(all, replayer.now()).Since(before);
    period.worked = worked;
    limit.Tick(period);
    replayer.engine().SetBudget(limit.needed_bytes(), most.bytes());
    Second& second = course[static_cast<size_t>(tick / 10)];
    second = {all.budget_bytes / kPageSize, second.stalled + period.stalled_share() / 10};
  }
  return course;
}

Outcome Replay(const Trace& trace, size_t budget_pages, Prefetch prefetch, Hits hits) {
  Prefetcher on;
  NoPrefetch off;
  Replayer replayer(trace.span, budget_pages,
                    prefetch == Prefetch::kOn ? static_cast<PrefetchPolicy&>(on) : off, hits, {});
  Traffic warm_up;
  for (size_t i = 0; i < trace.accesses.size(); ++i) {
    if (i == trace.warm_up) warm_up = replayer.TrafficSince({});
    replayer.Apply(trace.accesses[i]);
  }
  replayer.engine().UpdateStatistics();
  return {replayer.TrafficSince(warm_up), replayer.statistics().miss_curve,
          replayer.statistics().smaller_miss_curve};
}

}  // namespace farheap::simulate
