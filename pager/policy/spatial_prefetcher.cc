#include "pager/policy/spatial_prefetcher.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "pager/policy/tuning.h"

namespace farheap {

void SpatialPrefetcher::SetCapacity(size_t budget_pages) {
  table_size_ = std::bit_ceil(std::clamp<size_t>(8 * budget_pages, 1 << 14, 1 << 19));
}

SpatialPrefetcher::Prediction SpatialPrefetcher::Advise(uint64_t page) {
  Offsets none = 0;
  Offsets& companions = companions_.empty() ? none : companions_[page & (companions_.size() - 1)];
  if (++misses_ % kTuning.watch_every != 0) {
    if (const float chance = companion_returns_.chance();
        companions != 0 && chance > kTuning.worth_fetching) {
      return {.fetch = companions, .chance = chance};
    }
    if (const Offsets followers = CommonFollowers(); followers != 0) {
      return {.fetch = followers,
              .chance = std::max(follows_[kReach - 1].chance(), follows_[kReach + 1].chance())};
    }
  }
  for (SuccessRate& rate : follows_) rate.Try();
  for (int left = std::popcount(companions); left > 0; --left) companion_returns_.Try();
  // Those that still belong together are linked again as they miss.
  return {.watched = true, .expected = std::exchange(companions, 0)};
}

void SpatialPrefetcher::Followed(uint64_t page, const Prediction& prediction, int64_t offset) {
  if (prediction.watched) follows_[kReach + offset].Succeed();
  if ((prediction.expected & Bit(offset)) != 0) companion_returns_.Succeed();
  if (companions_.size() < table_size_) companions_.assign(table_size_, 0);
  companions_[page & (companions_.size() - 1)] |= Bit(offset);
  companions_[(page + offset) & (companions_.size() - 1)] |= Bit(-offset);
}

SpatialPrefetcher::Offsets SpatialPrefetcher::CommonFollowers() const {
  Offsets followers = 0;
  for (const int64_t direction : {1, -1}) {
    for (int64_t distance = 1; distance <= kReach; ++distance) {
      if (follows_[kReach + direction * distance].chance() < kTuning.worth_fetching) break;
      followers |= Bit(direction * distance);
    }
  }
  return followers;
}

}  // namespace farheap
