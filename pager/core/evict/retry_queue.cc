#include "pager/core/evict/retry_queue.h"

namespace farheap {

void RetryQueue::Add(PageKey key, Time now) {
  if (keys_.empty()) sweep_at_ = now + wait_;
  keys_.push_back(key);
}

std::optional<PageKey> RetryQueue::Next(Time now) {
  if (now >= sweep_at_) {
    credit_ = keys_.size() * evictions_per_try_;
    wait_ = std::min(wait_ * 2, kLongestWait);
    sweep_at_ = now + wait_;
  }
  if (keys_.empty() || credit_ < evictions_per_try_) return std::nullopt;
  credit_ -= evictions_per_try_;
  if (++fruitless_tries_ > std::max(keys_.size(), kMostEvictionsPerTry) &&
      evictions_per_try_ < kMostEvictionsPerTry) {
    fruitless_tries_ = 0;
    evictions_per_try_ *= 2;
    credit_ *= 2;
  }
  const PageKey key = keys_.front();
  keys_.pop_front();
  return key;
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
  keys_.clear();
  credit_ = 0;
  StartAfresh();
}

}  // namespace farheap
