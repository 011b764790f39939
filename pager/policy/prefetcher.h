#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "pager/policy/policy.h"
#include "pager/policy/spatial_prefetcher.h"
#include "pager/policy/streams.h"

namespace farheap {

// Fetches ahead of a stream, or else the neighbours that tend to be used with the missed page. It learns from
// where the next misses fall.
class Prefetcher final : public PrefetchPolicy {
 public:
  Prefetcher() { SetCapacity(0); }

  void SetCapacity(PageCount budget) override;
  size_t OnMiss(PageKey key, bool late, std::span<PageNumber> out) override;
  void Issued(size_t pages) override;
  void Forget(SpaceId space) override;
  uint64_t pages_used() const override {
    return streams_.pages_used() + static_cast<uint64_t>(neighbours_used_);
  }

 private:
  static constexpr size_t kRecent = 128;

  // How a miss lies to the recent ones, in pages from them to it. Zero where there is none.
  struct Steps {
    int64_t shortest = 0;
    int64_t repeated = 0;  // The same as the step before it.
    bool follows_lone_miss = false;
  };

  // Also tells the neighbourhood which lone misses this one follows.
  Steps CompareWithRecent(Streams::Position at);
  bool StartStream(Streams::Position at, Steps steps);

  Streams streams_;
  SpatialPrefetcher spatial_;
  std::array<Streams::Position, kRecent> recent_{};
  std::array<std::optional<SpatialPrefetcher::Prediction>, kRecent>
      advised_{};       // Nothing for the misses of streams.
  size_t horizon_ = 0;  // How many of the recent misses count.
  uint64_t misses_ = 0;
  float neighbour_chance_ = 0;  // Of the last answer; zero if that was for a stream.
  double neighbours_used_ = 0;
};

}  // namespace farheap
