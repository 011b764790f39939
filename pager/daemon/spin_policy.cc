#include "pager/daemon/spin_policy.h"

#include <sched.h>

#include <algorithm>

namespace farheap {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr Duration kSpin = microseconds(500);
constexpr Duration kBetweenYields = microseconds(20);
// Longer than the agent takes over a batch, and shorter than a time slice.
constexpr Duration kCrowdedYield = microseconds(600);
constexpr Duration kShortestRetreat = milliseconds(1);
constexpr Duration kLongestRetreat = milliseconds(200);

}  // namespace

bool Pacer::Spinning(Time now) const { return now - worked_at_ <= kSpin && !Crowded(now); }

bool Pacer::Spin(Time now) {
  if (!Spinning(now)) return false;
  if (now - std::max(worked_at_, yielded_at_) < kBetweenYields) return true;
  sched_yield();
  yielded_at_ = Clock::now();
  if (yielded_at_ - now < kCrowdedYield) return true;
  const bool again = now - crowded_until_ < 4 * crowded_for_;
  crowded_for_ = again ? std::min(2 * crowded_for_, kLongestRetreat) : kShortestRetreat;
  crowded_until_ = yielded_at_ + crowded_for_;
  return true;
}

}  // namespace farheap
