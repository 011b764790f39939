#include "pager/policy/stall_controller.h"

#include <algorithm>
#include <cmath>

#include "pager/policy/tuning.h"

namespace farheap {
namespace {

constexpr double kLongestPauseSeconds = 600;
constexpr double kMostUnprovenPages = static_cast<double>(kTuning.most_unproven_bytes) / kPageSize;

double Seconds(Duration time) { return std::chrono::duration<double>(time).count(); }
double Pages(PageCount pages) { return static_cast<double>(pages.value()); }

}  // namespace

StallController::Decision StallController::Update(const PagingPeriod& period) {
  const double seconds = Seconds(period.length);
  CountStalls(period, seconds);
  // The job has shown that it comes back from such a sleep, and needs its memory then.
  if (period.worked && last_.kind == ReclaimOrder::Kind::kAny)
    pause_seconds_ = std::clamp(2 * asleep_seconds_, pause_seconds_, kLongestPauseSeconds);
  asleep_seconds_ = period.worked ? 0 : asleep_seconds_ + seconds;
  if (period.worked) unproven_pages_ *= std::exp(-seconds / Seconds(kTuning.cold_after));
  if (last_.kind == ReclaimOrder::Kind::kAny) unproven_pages_ += Pages(period.reclaimed);
  // After a long period, the next one is not known to be long too.
  const double step = std::min(seconds, 0.25);
  AdjustPaces(period, step);
  last_ = credit_ > 0 && slack() > 0 && !refilling_ ? Choose(period, step * slack()) : ReclaimOrder();
  last_.pages = std::min(last_.pages, period.spare);
  return {last_, refilling_};
}

bool StallController::TakesWhileAsleep() const { return unproven_pages_ + 1 < kMostUnprovenPages; }

double StallController::aim() const { return limit_ * kTuning.stall_aim; }

void StallController::CountStalls(const PagingPeriod& period, double seconds) {
  const double share = period.stalled_share();
  const double without_scans = share - Seconds(period.stalled_in_scans) / seconds;
  const double weight = 1 - std::exp(-seconds / kTuning.stall_memory_seconds);
  recent_share_ += (share - recent_share_) * weight;
  recent_share_without_scans_ += (without_scans - recent_share_without_scans_) * weight;
  credit_ = std::clamp(credit_ + (aim() - share) / aim() * seconds, -kTuning.most_stall_debt_seconds,
                       kTuning.most_stall_credit_seconds);
  if (period.misses > 0)
    miss_seconds_ += (Seconds(period.stalled) / static_cast<double>(period.misses) - miss_seconds_) * weight;
  // A refill undoes what trials have learnt, so it takes more than a trial's bad luck to start one.
  const bool unproven = unproven_pages_ > Pages(period.spare) / 64;
  const double surge =
      unproven ? limit_ : std::max(limit_ * kTuning.refill_above_limits, kTuning.refill_above_share);
  refilling_ = without_scans > aim() && (refilling_ || recent_share_without_scans_ > surge);
}

void StallController::AdjustPaces(const PagingPeriod& period, double seconds) {
  const double excess = std::max(slack() - kTuning.slack_to_keep, -4.0);
  // A pace that has taken nothing has not shown that it is safe.
  const bool used = last_.pages > 0 && period.reclaimed * 2 >= last_.pages;
  if (last_.kind == ReclaimOrder::Kind::kCold && used && (excess < 0 || last_.pages < period.cold))
    cold_pace_ *= std::exp(kTuning.cold_pace_gain * excess * seconds);
  if ((last_.kind == ReclaimOrder::Kind::kTrial && used) || slack() < 0)
    trial_pace_ *= std::exp(kTuning.trial_pace_gain * excess * seconds);
  if (refilling_) cold_pace_ = trial_pace_ = 0;

  const double allowed_misses = aim() / std::max(miss_seconds_, 1e-6);
  trial_pace_ = std::clamp(trial_pace_, allowed_misses, allowed_misses * kTuning.most_trials_for_a_miss);
  const double fastest = std::min(Pages(period.spare) * kTuning.most_cold_share_each_second,
                                  kTuning.most_cold_pages_each_second);
  cold_pace_ = std::max(std::min(cold_pace_, fastest), allowed_misses * 4);
}

ReclaimOrder StallController::Choose(const PagingPeriod& period, double seconds) {
  const auto pages = [](double count) { return PageCount(static_cast<uint64_t>(std::ceil(count))); };
  const PageCount cold = pages(cold_pace_ * seconds);
  const PageCount trials =
      pages(std::min(trial_pace_, Pages(period.spare) * kTuning.unproven_share_each_second) * seconds);
  // A trial takes the cold pages first, so a few of those need not hold the trials up.
  if (period.cold > (period.worked ? trials : 0))
    return {ReclaimOrder::Kind::kCold, std::min(cold, period.cold)};
  if (period.worked) return {ReclaimOrder::Kind::kTrial, trials};
  if (asleep_seconds_ < pause_seconds_ || !TakesWhileAsleep()) return {};
  return {ReclaimOrder::Kind::kAny,
          pages(std::min(Pages(period.spare) * kTuning.unproven_share_each_second * seconds,
                         kMostUnprovenPages - unproven_pages_))};
}

}  // namespace farheap
