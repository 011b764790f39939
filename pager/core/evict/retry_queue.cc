#include "pager/core/evict/retry_queue.h"

namespace farheap {

void RetryQueue::Add(FrameId frame, Time now) {
  if (frames_.empty()) sweep_at_ = now + wait_;
  frames_.push_back(frame);
}

std::optional<FrameId> RetryQueue::Next(Time now) {
  if (now >= sweep_at_) {
    credit_ = frames_.size() * evictions_per_try_;
    wait_ = std::min(wait_ * 2, kLongestWait);
    sweep_at_ = now + wait_;
  }
  if (frames_.empty() || credit_ < evictions_per_try_) return std::nullopt;
  credit_ -= evictions_per_try_;
  if (++fruitless_tries_ > std::max(frames_.size(), kMostEvictionsPerTry) &&
      evictions_per_try_ < kMostEvictionsPerTry) {
    fruitless_tries_ = 0;
    evictions_per_try_ *= 2;
    credit_ *= 2;
  }
  const FrameId frame = frames_.front();
  frames_.pop_front();
  return frame;
}

void RetryQueue::StartAfresh() {
  wait_ = kShortestWait;
  credit_ = credit_ / evictions_per_try_ * kFewestEvictionsPerTry;
  evictions_per_try_ = kFewestEvictionsPerTry;
  fruitless_tries_ = 0;
}

void RetryQueue::NoteSuccess() {
  StartAfresh();
  NoteEvictions(2 * evictions_per_try_);
}

void RetryQueue::TryAllSoon(Time now) {
  StartAfresh();
  sweep_at_ = now;
}

void RetryQueue::Clear() {
  frames_.clear();
  credit_ = 0;
  StartAfresh();
}

}  // namespace farheap
