#include "pager/core/evict/retry_queue.h"

namespace farheap {

void RetryQueue::Add(PageKey key, Time now) {
  if (keys_.empty()) sweep_at_ = now + wait_;
  keys_.push_back(key);
}

std::optional<PageKey> RetryQueue::Next(Time now) {
  if (now >= sweep_at_) {
    credit_ = keys_.size() * kEvictionsPerTry;
    wait_ = std::min(wait_ * 2, kLongestWait);
    sweep_at_ = now + wait_;
  }
  if (keys_.empty() || credit_ < kEvictionsPerTry) return std::nullopt;
  credit_ -= kEvictionsPerTry;
  const PageKey key = keys_.front();
  keys_.pop_front();
  return key;
}

void RetryQueue::NoteSuccess() {
  wait_ = kShortestWait;
  NoteEvictions(2 * kEvictionsPerTry);
}

void RetryQueue::TryAllSoon(Time now) {
  wait_ = kShortestWait;
  sweep_at_ = now;
}

void RetryQueue::Clear() {
  keys_.clear();
  credit_ = 0;
  wait_ = kShortestWait;
}

}  // namespace farheap
