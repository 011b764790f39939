#include "pager/daemon/budget_source.h"

#include "common/base/format.h"
#include "pager/policy/tuning.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

constexpr Duration kReportInterval = milliseconds(250);
constexpr Duration kIdleTick = milliseconds(1000);

}  // namespace

Result<uint64_t> BudgetSource::Open(Poller& poller, uint64_t token) {
  poller_ = &poller;
  token_ = token;
  if (in_named_pool()) {
    pool_.emplace(settings_.host,
                  HostMessage{.kind = HostMessage::kJoinPool,
                              .pool = {settings_.pool},
                              .min_bytes = settings_.min_bytes,
                              .weight = settings_.weight},
                  poller, token);
    if (const Status granted = pool_->AwaitGrant(); !granted) return granted.error();
    ceiling_ = UINT64_MAX;
    return pool_->granted_bytes();
  }
  Result<uint64_t> bytes = limit_.Resolve(local_);
  if (bytes) ceiling_ = *bytes;
  return bytes;
}

void BudgetSource::Start(Engine& engine, Statistics& statistics, Time now) {
  engine_ = &engine;
  statistics_ = &statistics;
  statistics.pool.Add(settings_.pool);
  if (settings_.max_stall > 0) controller_.emplace(settings_.max_stall, statistics.budget_bytes);
  ticked_ = reported_ = Count(now);
  LinkToCgroup();
  Apply();
  Report(now);
}

void BudgetSource::LinkToCgroup() {
  if (in_named_pool() || automatic() == pool_.has_value()) return;
  pool_.reset();
  if (!automatic()) return;
  pool_.emplace(settings_.host,
                HostMessage{.kind = HostMessage::kJoinCgroup,
                            .pool = {limit_.Name()},
                            .min_bytes = settings_.min_bytes,
                            .weight = settings_.weight},
                *poller_, token_);
}

Status BudgetSource::Resize(const BudgetSetting& local) {
  if (in_named_pool())
    return Error{
        Format("its budget is a share of the pool '{}'; detach it and attach it with --local instead",
               settings_.pool)};
  const Result<uint64_t> bytes = limit_.Resolve(local, statistics_->local_bytes);
  if (!bytes) return bytes.error();
  local_ = local;
  ceiling_ = *bytes;
  LinkToCgroup();
  Apply();
  return {};
}

BudgetSource::Counts BudgetSource::Count(Time now) const {
  const Statistics& all = *statistics_;
  return {now,
          all.stall_ns,
          all.demand_misses + all.late_prefetches,
          all.write_faults,
          all.pages_evicted,
          all.misses_saved_by_a_page};
}

PagingPeriod BudgetSource::Since(const Counts& before, Time now) const {
  const Counts after = Count(now);
  const uint64_t faults = after.misses - before.misses + after.write_faults - before.write_faults;
  return {.length = std::max<Duration>(now - before.at, milliseconds(1)),
          .stalled =
              std::chrono::nanoseconds(after.stall_ns - before.stall_ns + faults * kTuning.unseen_fault_ns),
          .evicted_bytes = (after.pages_evicted - before.pages_evicted) * kPageSize,
          .local_bytes = statistics_->local_bytes};
}

void BudgetSource::Tick(Time now) {
  const PagingPeriod period = Since(ticked_, now);
  ticked_ = Count(now);
  history_.Add(statistics_->budget_bytes, period);
  if (automatic()) ceiling_ = limit_.AutoBudget(statistics_->local_bytes);
  if (controller_ && !statistics_->all_local) {
    // It may want a little more than the pool has granted, or the pool would never give it more.
    const uint64_t granted =
        pool_ && pool_->granted_bytes() != 0 ? 2 * pool_->granted_bytes() : UINT64_MAX / 2;
    wanted_ = controller_->Update(period, least(), std::min(ceiling_, granted));
  }
  Apply();
  // A job that is giving memory up says so at once, because another waits for that.
  const bool was_over = pool_ && report_.local_bytes > pool_->granted_bytes();
  if (pool_ && (was_over || now - reported_.at >= kReportInterval)) Report(now);
}

Time BudgetSource::Deadline() const {
  const bool shrinking = controller_ && statistics_->budget_bytes > least();
  if (shrinking) return ticked_.at + milliseconds(250);
  if (in_named_pool() && (!pool_->connected() || report_.local_bytes != statistics_->local_bytes))
    return ticked_.at + kReportInterval;
  return automatic() ? ticked_.at + kIdleTick : Time::max();
}

void BudgetSource::OnHostReadable(Time now) {
  if (!pool_) return;
  const bool granted = pool_->OnReadable();
  Apply();
  if (granted) Report(now);
}

void BudgetSource::Apply() {
  using enum BudgetMode;
  // Without the service, --local auto goes by the memory limit alone.
  const bool shares = pool_ && (in_named_pool() || pool_->has_grant());
  statistics_->budget_mode = in_named_pool() ? kPool : controller_ ? kStall : automatic() ? kAuto : kFixed;
  engine_->SetBudget(std::min({ceiling_, wanted_, shares ? pool_->granted_bytes() : UINT64_MAX}));
}

void BudgetSource::Report(Time now) {
  if (!pool_) return;
  // The rates of a very short period would mean nothing, so the last ones stand.
  if (now - reported_.at >= kReportInterval) {
    const PagingPeriod period = Since(reported_, now);
    const Counts before = std::exchange(reported_, Count(now));
    const auto misses = static_cast<double>(reported_.misses - before.misses);
    // A job that stalls without a miss is waiting for room for new pages.
    const double saved_by_a_page =
        misses > 0 ? (reported_.misses_saved_by_a_page - before.misses_saved_by_a_page) / misses
                   : static_cast<double>(kPageSize) / static_cast<double>(statistics_->budget_bytes);
    report_.stalled_ppm = static_cast<uint64_t>(period.stalled_share() * 1e6);
    report_.gain =
        static_cast<uint64_t>(static_cast<double>(report_.stalled_ppm) * saved_by_a_page * kGiB / kPageSize);
    report_.evicted_bytes = static_cast<uint64_t>(static_cast<double>(period.evicted_bytes) /
                                                  std::chrono::duration<double>(period.length).count());
  }
  report_.local_bytes = statistics_->local_bytes;
  report_.wanted_bytes = wanted_;
  report_.room_bytes = automatic() ? ceiling_ : 0;
  pool_->Report(report_, now);
}

}  // namespace farheap
