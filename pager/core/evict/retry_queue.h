#pragma once

#include <algorithm>
#include <deque>
#include <optional>

#include "common/base/clock.h"
#include "pager/policy/policy.h"

namespace farheap {

// Decides when to try again the frames that could not be evicted. Nothing tells the pager that a pin or a
// lock has ended, so it tries one for every few other evictions, ever fewer while none leaves, and all of
// them at growing intervals.
class RetryQueue {
 public:
  void Add(FrameId frame, Time now);
  // The next frame to try, if one is due. It may have changed in any way since it was added.
  std::optional<FrameId> Next(Time now);

  void NoteEvictions(size_t pages) {
    credit_ = std::min(credit_ + pages, frames_.size() * evictions_per_try_);
  }
  // A page that was unevictable has left, so its neighbours probably can too.
  void NoteSuccess();
  void TryAllSoon(Time now);
  void Clear();

  bool Due(Time now) const { return !frames_.empty() && (credit_ >= evictions_per_try_ || now >= sweep_at_); }

 private:
  static constexpr size_t kFewestEvictionsPerTry = 4;
  static constexpr size_t kMostEvictionsPerTry = 128;
  static constexpr Duration kShortestWait = std::chrono::milliseconds(20);
  static constexpr Duration kLongestWait = std::chrono::seconds(10);

  void StartAfresh();

  std::deque<FrameId> frames_;
  size_t credit_ = 0;
  size_t evictions_per_try_ = kFewestEvictionsPerTry;
  size_t fruitless_tries_ = 0;
  Duration wait_ = kShortestWait;
  Time sweep_at_;
};

}  // namespace farheap
