#include "common/os/spin_policy.h"

#include <sched.h>

#include <algorithm>

namespace farheap {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr Duration kLongestCountedWait = microseconds(500);
// About twice what sleeping and waking cost.
constexpr Duration kWaitWorthSpinning = microseconds(100);
constexpr Duration kBetweenYields = microseconds(20);
// Longer than the agent takes over a batch, and shorter than a time slice.
constexpr Duration kContendedYield = microseconds(600);
constexpr Duration kShortestPause = milliseconds(1);
constexpr Duration kLongestPause = milliseconds(200);

}  // namespace

void SpinPolicy::NoteCall(Time now) {
  usual_wait_ += (std::min(now - worked_at_, kLongestCountedWait) - usual_wait_) / 16;
}

bool SpinPolicy::Spinning(Time now) const {
  return now - worked_at_ <= spin_ && usual_wait_ < kWaitWorthSpinning && !CpuContended(now);
}

bool SpinPolicy::Spin(Time now) {
  if (!Spinning(now)) return false;
  if (now - std::max(worked_at_, yielded_at_) < kBetweenYields) return true;
  sched_yield();
  yielded_at_ = Clock::now();
  if (yielded_at_ - now < kContendedYield) return true;
  const bool again = now - contended_until_ < 4 * contended_for_;
  contended_for_ = again ? std::min(2 * contended_for_, kLongestPause) : kShortestPause;
  contended_until_ = yielded_at_ + contended_for_;
  return true;
}

}  // namespace farheap
