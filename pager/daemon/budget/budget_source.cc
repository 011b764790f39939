#include "pager/daemon/budget/budget_source.h"

#include "common/base/format.h"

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
    pool_ = LinkFor(terms_);
    if (const Status granted = pool_->AwaitGrant(); !granted) return granted.error();
    ceiling_ = UINT64_MAX;
    return pool_->granted_bytes();
  }
  Result<uint64_t> bytes = limit_.Resolve(terms_.budget);
  if (bytes) ceiling_ = *bytes;
  return bytes;
}

void BudgetSource::Start(Engine& engine, Statistics& statistics, Time now) {
  engine_ = &engine;
  statistics_ = &statistics;
  ticked_ = reported_ = {statistics, now};
  if (automatic()) pool_ = LinkFor(terms_);
  Restart(now);
}

std::unique_ptr<PoolLink> BudgetSource::LinkFor(const BudgetTerms& terms) const {
  const HostMessage join{.kind = terms.automatic() ? HostMessage::kJoinCgroup : HostMessage::kJoinPool,
                         .pool = {terms.automatic() ? limit_.Name() : terms.pool},
                         .min_bytes = terms.min_bytes,
                         .weight = terms.weight};
  return std::make_unique<PoolLink>(host_, join, *poller_, token_);
}

void BudgetSource::Restart(Time now) {
  statistics_->pool.Clear().Add(terms_.pool);
  if (stall_limit_) stall_limit_->Stop();
  stall_limit_.reset();
  if (terms_.max_stall > 0) {
    stall_limit_.emplace(*engine_, *statistics_, terms_.max_stall,
                         PageCount(std::max(terms_.min_bytes, kSmallestBudget) / kPageSize));
  }
  Apply();
  Report(now);
}

Status BudgetSource::Resize(const BudgetTerms& terms, Time now) {
  if (next_) return Error{"another resize is under way; try again"};
  const bool same_link = terms.pool == terms_.pool && terms.automatic() == automatic() &&
                         terms.min_bytes == terms_.min_bytes && terms.weight == terms_.weight;
  // The pool would keep the job's share for it.
  if (!same_link && in_named_pool() && !pool_->connected())
    return Error{"the host service is away, so its terms in the pool cannot change; start the service"};
  last_resize_ = {};
  if (!same_link && !terms.pool.empty()) {
    std::unique_ptr<PoolLink> pool = LinkFor(terms);
    if (Status asked = pool->JoinWith(statistics_->local_bytes); !asked) return asked;
    next_ = {terms, std::move(pool), now + kPatienceForRestart};
    return {};
  }
  const Result<uint64_t> bytes =
      terms.pool.empty() ? limit_.Resolve(terms.budget, statistics_->local_bytes) : UINT64_MAX;
  if (!bytes) return bytes.error();
  if (!same_link && in_named_pool()) {
    pool_->AskToLeave();
    next_ = {terms, nullptr, now + kPatienceForRestart, *bytes};
    return {};
  }
  if (!same_link && pool_) pool_->Leave();
  Adopt({.terms = terms, .pool = same_link ? std::move(pool_) : nullptr, .ceiling = *bytes}, now);
  return {};
}

void BudgetSource::Adopt(Change change, Time now) {
  terms_ = change.terms;
  ceiling_ = change.ceiling;
  pool_ = !change.pool && automatic() ? LinkFor(terms_) : std::move(change.pool);
  Restart(now);
}

void BudgetSource::ContinueLeaving(Time now) {
  const Status left = pool_->HasLeft();
  if (!left && left.error().code == ETIMEDOUT && now < next_->deadline) return;
  Change change = *std::exchange(next_, std::nullopt);
  // If the service has not answered, the job joins afresh.
  pool_->Disconnect();
  if (!left) {
    last_resize_ = Error{Format("cannot leave the pool '{}': {}", terms_.pool, left.error().message)};
    return;
  }
  Adopt(std::move(change), now);
}

void BudgetSource::ContinueResize(Time now) {
  if (!next_) return;
  if (leaving()) return ContinueLeaving(now);
  const Status heard = next_->pool->Receive(Time());
  const bool silent = !heard && heard.error().code == ETIMEDOUT;
  if (silent && now < next_->deadline) return;
  Change change = std::move(*next_);
  next_.reset();
  if (heard) return Adopt(std::move(change), now);
  last_resize_ = Error{Format("cannot join the pool '{}': {}", change.terms.pool, heard.error().message)};
  if (!silent) return;
  // The service may yet act on the request. So that is taken back, and the job joins its old pool afresh.
  change.pool->Leave();
  if (pool_ && pool_->connected()) pool_->Disconnect();
}

void BudgetSource::Tick(Time now) {
  ContinueResize(now);
  const PeriodMeter before = std::exchange(ticked_, {*statistics_, now});
  PagingPeriod period = ticked_.Since(before);
  history_.Add(statistics_->budget_bytes, period);
  if (automatic()) ceiling_ = limit_.AutoBudget(statistics_->local_bytes);
  if (stall_limit_) {
    period.worked = activity_.Worked(engine_->spaces(), period.length);
    stall_limit_->Tick(period);
  }
  Apply();
  // A job that is giving memory up says so at once, because another waits for that.
  const bool was_over = pool_ && report_.local_bytes > pool_->granted_bytes();
  if (pool_ && (was_over || now - reported_.at >= kReportInterval)) Report(now);
}

Time BudgetSource::Deadline() const {
  if (next_) return ticked_.at + kReportInterval;
  if (stall_limit_ && stall_limit_->HasWork()) return ticked_.at + milliseconds(250);
  if (in_named_pool() && (!pool_->connected() || report_.local_bytes != statistics_->local_bytes))
    return ticked_.at + kReportInterval;
  // Nothing tells the pager when a job that sleeps begins to work.
  return automatic() || stall_limit_ ? ticked_.at + kIdleTick : Time::max();
}

void BudgetSource::OnHostReadable(Time now) {
  ContinueResize(now);
  if (!pool_ || leaving()) return;
  const bool granted = pool_->OnReadable();
  Apply();
  if (granted) Report(now);
}

uint64_t BudgetSource::Most() const {
  // Without the service, --local auto goes by the memory limit alone.
  const bool shares = pool_ && (in_named_pool() || pool_->has_grant());
  return std::min(ceiling_, shares ? pool_->granted_bytes() : UINT64_MAX);
}

// Under --max-stall a job asks its pool for some room to grow into, and for much more once it has used that.
uint64_t BudgetSource::Wanted() const {
  if (!stall_limit_) return UINT64_MAX;
  const uint64_t needed = stall_limit_->needed_bytes();
  return std::min(ceiling_,
                  engine_->CanGrow() ? needed + needed / 8 + kSmallestBudget : 2 * needed + kSmallestBudget);
}

void BudgetSource::Apply() {
  using enum BudgetMode;
  statistics_->budget_mode = in_named_pool() ? kPool : stall_limit_ ? kStall : automatic() ? kAuto : kFixed;
  if (stall_limit_) return engine_->SetBudget(std::min(Most(), stall_limit_->needed_bytes()), Most());
  engine_->SetBudget(Most());
}

void BudgetSource::Report(Time now) {
  if (!pool_ || leaving()) return;
  // The rates of a very short period would mean nothing, so the last ones stand.
  if (now - reported_.at >= kReportInterval) {
    const PeriodMeter before = std::exchange(reported_, {*statistics_, now});
    const PagingPeriod period = reported_.Since(before);
    const auto misses = static_cast<double>(period.misses);
    // A job that stalls without a miss is waiting for room for new pages.
    const double saved_by_a_page =
        misses > 0 ? (reported_.misses_saved_by_a_page - before.misses_saved_by_a_page) / misses
                   : static_cast<double>(kPageSize) / static_cast<double>(statistics_->budget_bytes);
    report_.stalled_ppm = static_cast<uint64_t>(period.stalled_share() * 1e6);
    report_.gain =
        static_cast<uint64_t>(static_cast<double>(report_.stalled_ppm) * saved_by_a_page * kGiB / kPageSize);
    report_.evicted_bytes = static_cast<uint64_t>(
        static_cast<double>((reported_.pages_evicted - before.pages_evicted) * kPageSize) /
        std::chrono::duration<double>(period.length).count());
  }
  report_.local_bytes = statistics_->local_bytes;
  report_.wanted_bytes = Wanted();
  report_.room_bytes = automatic() ? ceiling_ : 0;
  pool_->Report(report_, now);
}

}  // namespace farheap
