#include "pager/policy/stall_controller.h"

#include <algorithm>
#include <cmath>

#include "common/base/page.h"
#include "pager/policy/tuning.h"

namespace farheap {

uint64_t StallController::Update(const PagingPeriod& period, uint64_t least, uint64_t most) {
  const double seconds = std::chrono::duration<double>(period.length).count();
  const double share = period.stalled_share();
  const double aim = target_ * kTuning.stall_aim;
  recent_share_ += (share - recent_share_) * (1 - std::exp(-seconds / kTuning.stall_memory_seconds));
  credit_ = std::clamp(credit_ + (aim - share) / aim * seconds, -kTuning.most_stall_debt_seconds,
                       kTuning.most_stall_credit_seconds);
  if (share > aim) {
    const double growth = static_cast<double>(period.evicted_bytes) * (1 - aim / share);
    speed_ = std::max(speed_ - growth / (budget_ * kTuning.growth_that_stops_shrinking), 0.0);
    budget_ += growth;
  } else if (credit_ > 0 && recent_share_ < aim) {
    speed_ = std::min(speed_ + seconds / kTuning.shrink_recovery_seconds, 1.0);
    const double pace =
        std::min(seconds, 1.0) * credit_ / kTuning.most_stall_credit_seconds * (1 - recent_share_ / aim);
    // Budget that the job does not use tells nothing, so that goes quickly.
    const double unused = std::max(budget_ - 1.25 * static_cast<double>(period.local_bytes), 0.0);
    budget_ -= (budget_ * kTuning.shrink_each_second * speed_ + unused / 2) * pace;
  }
  budget_ = std::clamp(budget_, static_cast<double>(std::min(least, most)), static_cast<double>(most));
  return RoundDownToPage(static_cast<uint64_t>(budget_));
}

}  // namespace farheap
