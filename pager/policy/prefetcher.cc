#include "pager/policy/prefetcher.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace farheap {

void Prefetcher::SetCapacity(size_t budget_pages) {
  max_window_ = static_cast<int64_t>(std::clamp<size_t>(budget_pages / 32, 4, kMaxPages - 1));
}

size_t Prefetcher::OnMiss(PageKey key, bool late, std::span<PageNumber> out) {
  answered_ = Continue(key);
  if (answered_ == nullptr && !late) answered_ = Start(key);
  recent_[++misses_ % recent_.size()] = key;
  if (answered_ == nullptr) return 0;
  Stream& stream = *answered_;
  stream.seen_at = misses_;
  size_t count = 0;
  while (stream.ahead < stream.window && count < out.size()) {
    const int64_t page = stream.last + ++stream.ahead * stream.stride;
    if (page >= 0) out[count++] = static_cast<PageNumber>(page);
  }
  return count;
}

void Prefetcher::Issued(size_t pages) {
  if (answered_ != nullptr) answered_->issued += pages;
}

void Prefetcher::Forget(SpaceId space) {
  for (Stream& stream : streams_) {
    if (stream.space == space) stream = {};
  }
}

Prefetcher::Stream* Prefetcher::Continue(PageKey key) {
  for (Stream& stream : streams_) {
    if (stream.stride == 0 || stream.space != key.space) continue;
    const int64_t distance = static_cast<int64_t>(key.page) - stream.last;
    if (std::abs(distance) > (2 * stream.window + 2) * std::abs(stream.stride)) continue;
    if (distance % stream.stride != 0 || distance / stream.stride <= 0) continue;
    stream.ahead = std::max<int64_t>(stream.ahead - distance / stream.stride, 0);
    stream.last += distance;
    stream.window = std::min(stream.window * 2 + 1, max_window_);
    used_ += std::exchange(stream.issued, 0);
    return &stream;
  }
  return nullptr;
}

Prefetcher::Stream* Prefetcher::Start(PageKey key) {
  for (size_t age = 0; age < recent_.size(); ++age) {
    const PageKey before = recent_[(misses_ - age) % recent_.size()];
    const auto stride = static_cast<int64_t>(key.page - before.page);
    if (before.space != key.space || stride == 0 || std::abs(stride) > 4096) continue;
    const PageKey first{key.space, 2 * before.page - key.page};
    if (std::abs(stride) > 1 && std::find(recent_.begin(), recent_.end(), first) == recent_.end()) continue;
    if (std::abs(stride) > 1 && age > 3) continue;
    Stream& oldest =
        *std::min_element(streams_.begin(), streams_.end(),
                          [](const Stream& a, const Stream& b) { return a.seen_at < b.seen_at; });
    oldest = {.space = key.space, .last = static_cast<int64_t>(key.page), .stride = stride, .window = 3};
    return &oldest;
  }
  return nullptr;
}

}  // namespace farheap
